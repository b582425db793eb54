# To remove pure-gateway's finalizers.
- {apiGroups: [gateway.networking.k8s.io], resources: [gateways, httproutes, tcproutes], verbs: [patch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, patch]}
