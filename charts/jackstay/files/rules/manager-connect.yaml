- apiGroups: [gateway.networking.k8s.io]
  resources: [gatewayclasses, gateways, httproutes, tcproutes, udproutes, referencegrants]
  verbs: [list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gatewayclasses/status, gateways/status, httproutes/status, tcproutes/status, udproutes/status]
  verbs: [patch]
- {apiGroups: [""], resources: [namespaces, nodes, services], verbs: [list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
