# A Gateway of the lab's class, a route, and a server to send requests to.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: front
spec:
  gatewayClassName: jackstay
  listeners: [{name: http, protocol: HTTP, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: hello
spec:
  parentRefs: [{name: front}]
  rules: [{backendRefs: [{name: hello, port: 80}]}]
---
apiVersion: v1
kind: Service
metadata:
  name: hello
spec:
  selector: {app: hello}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: v1
kind: Pod
metadata:
  name: hello
  labels: {app: hello}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: server
      image: lab.local/busybox:1
      command: [sh, -c, "echo Hello through Gateway API > /tmp/index.html && exec httpd -f -p 8080 -h /tmp"]
