# A Gateway or a Service owns its GWProxy.
- {apiGroups: [gateway.networking.k8s.io], resources: [gateways/finalizers], verbs: [update]}
- {apiGroups: [""], resources: [services/finalizers], verbs: [update]}
# For prefixes with `announce: service`.
- {apiGroups: [""], resources: [services], verbs: [create, patch, delete]}
