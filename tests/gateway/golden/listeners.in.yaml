- {kind: Secret, metadata: {name: broken}, data: {tls.crt: eA==, tls.key: eA==}}
- kind: Gateway
  metadata: {name: gw}
  spec:
    gatewayClassName: ours
    allowedListeners: {namespaces: {from: Same}}
    listeners:
      - {name: acme, port: 80, protocol: HTTP}
      - {name: good, port: 443, protocol: HTTPS, hostname: a.test, tls: {certificateRefs: [{name: good}]}}
      - {name: missing, port: 443, protocol: HTTPS, hostname: b.test, tls: {certificateRefs: [{name: later}]}}
      - {name: broken, port: 443, protocol: HTTPS, hostname: c.test, tls: {certificateRefs: [{name: broken}]}}
      - {name: through, port: 443, protocol: TLS, hostname: d.test, tls: {mode: Passthrough}}
      - {name: own, port: 9901, protocol: HTTP}
      - {name: odd, port: 7, protocol: SCTP}
- kind: ListenerSet
  metadata: {name: more}
  spec:
    parentRef: {name: gw}
    listeners:
      - {name: clash, port: 80, protocol: TCP}
      - {name: beside, port: 80, protocol: HTTP, hostname: e.test}
      - {name: dns, port: 80, protocol: UDP}
- kind: ListenerSet
  metadata: {name: uninvited, namespace: team}
  spec: {parentRef: {name: gw, namespace: infra}, listeners: [{name: http, port: 88, protocol: HTTP}]}
- {kind: UDPRoute, metadata: {name: dns}, spec: {parentRefs: [{kind: ListenerSet, name: more}], rules: [{backendRefs: [{name: web, port: 53}]}]}}
- kind: Gateway
  metadata: {name: two-addresses}
  spec:
    gatewayClassName: ours
    addresses: [{value: 192.0.2.1}, {value: 192.0.2.2}]
    listeners: [{name: http, port: 80, protocol: HTTP}]
