- {apiGroups: [epic.acnodal.io], resources: [accounts, lbservicegroups], verbs: [get, list, watch]}
- apiGroups: [epic.acnodal.io]
  resources: [gwproxies, gwroutes, gwendpointslices, loadbalancers, remoteendpoints]
  verbs: [get, list, watch, create, patch, delete]
- {apiGroups: [epic.acnodal.io], resources: [loadbalancers/finalizers], verbs: [update]}
# The password files are in the tenants' namespaces, under any name. It writes only certificates; see its policy.
- {apiGroups: [""], resources: [secrets], verbs: [list, watch, create, patch, delete]}
