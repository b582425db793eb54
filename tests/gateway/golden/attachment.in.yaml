- kind: Gateway
  metadata: {name: gw}
  spec:
    gatewayClassName: ours
    listeners:
      - {name: same, port: 80, protocol: HTTP, hostname: "*.example.com"}
      - name: teams
        port: 81
        protocol: HTTP
        allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {team: a}}}}
- {kind: Gateway, metadata: {name: foreign}, spec: {gatewayClassName: theirs, listeners: [{name: a, port: 80, protocol: HTTP}]}}
- {kind: HTTPRoute, metadata: {name: good}, spec: {parentRefs: [{name: gw}, {name: foreign}], rules: [{backendRefs: [{name: web, port: 80}]}]}}
- {kind: HTTPRoute, metadata: {name: other-host}, spec: {parentRefs: [{name: gw}], hostnames: [other.test]}}
- {kind: HTTPRoute, metadata: {name: no-section}, spec: {parentRefs: [{name: gw, sectionName: none}], rules: [{backendRefs: [{name: web, port: 9}]}]}}
- {kind: TCPRoute, metadata: {name: wrong-kind}, spec: {parentRefs: [{name: gw}]}}
- {kind: HTTPRoute, metadata: {name: selected, namespace: team}, spec: {parentRefs: [{name: gw, namespace: infra}]}}
- {kind: HTTPRoute, metadata: {name: stranger, namespace: elsewhere}, spec: {parentRefs: [{name: gw, namespace: infra}]}}
