# The cloud adaptor on n2, which may then hold ten peer pods.
apiVersion: v1
kind: ConfigMap
metadata:
  name: peer-pods-cm
data:
  CLOUD_PROVIDER: libvirt
---
apiVersion: v1
kind: Secret
metadata:
  name: peer-pods-secret  # the cloud's credentials go here
---
apiVersion: confidentialcontainers.org/v1alpha1
kind: PeerPodConfig
metadata:
  name: cloud
spec:
  limit: "10"
  nodeSelector:
    kubernetes.io/hostname: n2
