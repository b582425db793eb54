- kind: Gateway
  metadata: {name: gw}
  spec:
    gatewayClassName: ours
    listeners: [{name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}]
- kind: ReferenceGrant
  metadata: {name: grant}
  spec: {from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: team}], to: [{group: "", kind: Service}]}
- kind: HTTPRoute
  metadata: {name: granted, namespace: team}
  spec: {parentRefs: [{name: gw, namespace: infra}], rules: [{backendRefs: [{name: web, namespace: infra, port: 80}]}]}
- kind: HTTPRoute
  metadata: {name: not-granted, namespace: elsewhere}
  spec: {parentRefs: [{name: gw, namespace: infra}], rules: [{backendRefs: [{name: web, namespace: infra, port: 9}]}]}
- {kind: HTTPRoute, metadata: {name: no-port}, spec: {parentRefs: [{name: gw}], rules: [{backendRefs: [{name: web, port: 81}]}]}}
- {kind: HTTPRoute, metadata: {name: a-pod}, spec: {parentRefs: [{name: gw}], rules: [{backendRefs: [{kind: Pod, name: web}]}]}}
- kind: HTTPRoute
  metadata: {name: bad-expression}
  spec: {parentRefs: [{name: gw}], rules: [{matches: [{path: {type: RegularExpression, value: "(?=a)"}}]}]}
- kind: HTTPRoute
  metadata: {name: unknown-guard}
  spec: {parentRefs: [{name: gw}], rules: [{filters: [{type: ExternalAuth}], backendRefs: [{name: web, port: 9}]}]}
