- apiGroups: [epic.acnodal.io]
  resources: [epics, accounts, lbservicegroups, gwroutes, gwendpointslices]
  verbs: [get, list, watch]
- {apiGroups: [epic.acnodal.io], resources: [gwproxies, serviceprefixes], verbs: [get, list, watch, patch]}
- apiGroups: [epic.acnodal.io]
  resources:
    - accounts/status
    - serviceprefixes/status
    - lbservicegroups/status
    - gwproxies/status
    - gwroutes/status
    - gwendpointslices/status
  verbs: [patch]
- {apiGroups: [epic.acnodal.io], resources: [gwproxies/finalizers], verbs: [update]}
- {apiGroups: [apps], resources: [deployments], verbs: [list, watch, create, patch, delete]}
- {apiGroups: [apps], resources: [replicasets], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
