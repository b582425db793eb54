# What stays for the whole run. The work makes and deletes all else.
apiVersion: v1
kind: Namespace
metadata: {name: soak}
---
apiVersion: ipam.cluster.x-k8s.io/v1alpha2
kind: InClusterIPPool
metadata: {name: machines, namespace: soak}
spec: {addresses: [10.20.0.10-10.20.0.24], prefix: 24}  # About half of the claims, so that it often runs out.
---
apiVersion: ipam.cluster.x-k8s.io/v1alpha2
kind: InClusterIPPool
metadata: {name: storage, namespace: soak}
spec: {addresses: [10.30.0.10-10.30.0.99], prefix: 24}
---
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata: {name: pooled, namespace: soak, annotations: {jackstay.dev/ip-pool: InClusterIPPool/storage}}
spec:
  config: '{"cniVersion": "1.0.0", "type": "macvlan", "master": "eth1"}'
---
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata: {name: local, namespace: soak}
spec:
  config: '{"cniVersion": "1.0.0", "type": "macvlan", "master": "eth1", "ipam": {"type": "host-local", "subnet": "10.31.0.0/24"}}'
---
apiVersion: v1
kind: ConfigMap
metadata: {name: peer-pods-cm, namespace: soak}
data: {CLOUD_PROVIDER: libvirt}
---
apiVersion: v1
kind: Secret
metadata: {name: peer-pods-secret, namespace: soak}
---
apiVersion: epic.acnodal.io/v1
kind: ServicePrefix
metadata: {name: l2, namespace: epic}
spec: {announce: l2, public-pool: {pool: 198.51.100.200-198.51.100.202}}
---
apiVersion: epic.acnodal.io/v1
kind: ServicePrefix
metadata: {name: node, namespace: epic}
spec: {announce: node, node: n2, public-pool: {pool: 198.51.100.12}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: l2}
spec:
  controllerName: jackstay.dev/gateway
  parametersRef: {group: epic.acnodal.io, kind: ServicePrefix, namespace: epic, name: l2}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: node}
spec:
  controllerName: jackstay.dev/gateway
  parametersRef: {group: epic.acnodal.io, kind: ServicePrefix, namespace: epic, name: node}
