- kind: Gateway
  metadata: {name: gw, annotations: {jackstay.dev/access-log: "true"}}
  spec:
    gatewayClassName: ours
    listeners: [{name: http, port: 80, protocol: HTTP}, {name: tcp, port: 25, protocol: TCP}]
- kind: BackendTLSPolicy
  metadata: {name: first}
  spec:
    targetRefs: [{group: "", kind: Service, name: web, sectionName: http}]
    validation: {hostname: web.test, caCertificateRefs: [{group: "", kind: ConfigMap, name: authority}]}
- kind: BackendTLSPolicy
  metadata: {name: second}
  spec:
    targetRefs: [{group: "", kind: Service, name: web, sectionName: http}]
    validation: {hostname: other.test, wellKnownCACertificates: System}
- {kind: Service, metadata: {name: mail, annotations: {jackstay.dev/proxy-protocol: v2}}, spec: {ports: [{port: 25}]}}
- {kind: GRPCRoute, metadata: {name: rpc}, spec: {parentRefs: [{name: gw}], rules: [{backendRefs: [{name: web, port: 80}]}]}}
- {kind: TCPRoute, metadata: {name: mail}, spec: {parentRefs: [{name: gw}], rules: [{backendRefs: [{name: mail, port: 25}]}]}}
- kind: BackendTLSPolicy
  metadata: {name: no-authority}
  spec:
    targetRefs: [{group: "", kind: Service, name: secure}]
    validation: {hostname: web.test, caCertificateRefs: [{group: "", kind: ConfigMap, name: missing}]}
- {kind: Service, metadata: {name: secure}, spec: {ports: [{port: 443}]}}
- {kind: HTTPRoute, metadata: {name: secure}, spec: {parentRefs: [{name: gw}], rules: [{backendRefs: [{name: secure, port: 443}]}]}}
