# Plugins for the sidecars of the pods labelled app=shop, and one such pod.
apiVersion: apisix.apache.org/v1alpha1
kind: AmeshPluginConfig
metadata:
  name: shop
spec:
  selector:
    matchLabels: {app: shop}
  plugins:
    - name: limit-count
      config: '{"count": 100, "time_window": 60}'
---
apiVersion: v1
kind: Pod
metadata:
  name: shop
  labels: {app: shop}
spec:
  containers: [{name: main, image: "lab.local/busybox:1"}]
