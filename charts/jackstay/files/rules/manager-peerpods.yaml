- {apiGroups: [confidentialcontainers.org], resources: [peerpodconfigs], verbs: [get, list, watch]}
- {apiGroups: [confidentialcontainers.org], resources: [peerpodconfigs/status], verbs: [patch]}
- {apiGroups: [confidentialcontainers.org], resources: [peerpodconfigs/finalizers], verbs: [update]}
# To give an existing DaemonSet an owner takes the right to delete it.
- {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
# Only the Secret and the ConfigMap that a config names are read, but they may be in any namespace.
- {apiGroups: [""], resources: [pods, secrets, configmaps], verbs: [list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
