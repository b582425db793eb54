# A network on the nodes' eth1, with addresses from a pool, and two pods that are not on it yet. To plug one in:
#   jackstay hotplug attach left storage
apiVersion: ipam.cluster.x-k8s.io/v1alpha2
kind: InClusterIPPool
metadata:
  name: storage
spec:
  addresses: [10.30.0.10-10.30.0.250]
  prefix: 24
---
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: storage
  annotations:
    jackstay.dev/ip-pool: InClusterIPPool/storage
spec:
  config: '{"cniVersion": "1.0.0", "type": "macvlan", "master": "eth1", "mode": "bridge"}'
---
apiVersion: v1
kind: Pod
metadata:
  name: left
spec:
  nodeName: n1
  containers: [{name: main, image: "lab.local/busybox:1"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: right
spec:
  nodeName: n2
  containers: [{name: main, image: "lab.local/busybox:1"}]
