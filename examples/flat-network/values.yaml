image: {repository: jackstay}  # where you pushed it

ipam: {enabled: false}
hotplug: {enabled: false}
mesh: {enabled: false}
peerpods: {enabled: false}
