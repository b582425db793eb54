# In a workload cluster that has the chart with connect.enabled: a Gateway on the remote gateway, and a Service behind it.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: remote
spec:
  controllerName: jackstay.dev/connect
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: public
spec:
  gatewayClassName: remote
  listeners:
    - {name: http, protocol: HTTP, port: 80}
    - {name: tcp, protocol: TCP, port: 8000}
    - {name: udp, protocol: UDP, port: 7}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: web
spec:
  parentRefs: [{name: public, sectionName: http}]
  rules: [{backendRefs: [{name: web, port: 80}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata:
  name: web
spec:
  parentRefs: [{name: public, sectionName: tcp}]
  rules: [{backendRefs: [{name: web, port: 80}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: UDPRoute
metadata:
  name: web
spec:
  parentRefs: [{name: public, sectionName: udp}]
  rules: [{backendRefs: [{name: web, port: 7}]}]
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports:
    - {name: echo, port: 7, targetPort: 8080, protocol: UDP}
    - {name: http, port: 80, targetPort: 8080}
