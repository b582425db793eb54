# For both clusters. Each turns its own side on with --set.
image: {repository: jackstay}  # where you pushed it
manager: {replicas: 1}

gateway:
  enabled: false
  envoyConcurrency: 1
  tenantApi: {enabled: true, replicas: 1}

ipam: {enabled: false}
hotplug: {enabled: false}
mesh: {enabled: false}
peerpods: {enabled: false}
