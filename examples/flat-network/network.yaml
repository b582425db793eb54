apiVersion: v1
kind: Namespace
metadata:
  name: epic
---
apiVersion: epic.acnodal.io/v1
kind: ServicePrefix
metadata:
  name: default
  namespace: epic
spec:
  announce: l2
  public-pool:
    pool: 192.168.1.200-192.168.1.219  # of the nodes' subnet, and outside the DHCP server's range
  dual-stack: true  # Without IPv6, leave this and the alt-pool out.
  alt-pool:
    pool: fd00:1::200-fd00:1::219
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: jackstay
spec:
  controllerName: jackstay.dev/gateway
