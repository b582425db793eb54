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
  announce: node
  node: n1  # the server, as `kubectl get nodes` names it
  public-pool:
    pool: 198.51.100.10  # where the internet reaches it, even if its own interface has another address
