apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: rented-server
spec:
  controllerName: jackstay.dev/connect
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: public
spec:
  gatewayClassName: rented-server
  listeners:
    - {name: tls, protocol: TLS, port: 443, tls: {mode: Passthrough}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata:
  name: web
spec:
  parentRefs: [{name: public}]
  hostnames: [www.example.net]
  rules: [{backendRefs: [{name: web, port: 443}]}]
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}  # your pods, which have the certificate
  ports: [{port: 443, targetPort: 8443}]
