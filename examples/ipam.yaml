# A pool, and a claim such as Cluster API makes for each machine.
apiVersion: ipam.cluster.x-k8s.io/v1alpha2
kind: InClusterIPPool
metadata:
  name: machines
spec:
  addresses: [10.20.0.10-10.20.0.99]
  prefix: 24
  gateway: 10.20.0.1
---
apiVersion: ipam.cluster.x-k8s.io/v1beta2
kind: IPAddressClaim
metadata:
  name: worker-0
spec:
  poolRef: {apiGroup: ipam.cluster.x-k8s.io, kind: InClusterIPPool, name: machines}
