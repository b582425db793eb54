# Read before each case. The Secrets good and other, and the ConfigMap authority, are made by the test.
- {kind: Namespace, metadata: {name: infra}}
- {kind: Namespace, metadata: {name: team, labels: {team: a}}}
- {kind: GatewayClass, metadata: {name: ours}, spec: {controllerName: jackstay.dev/connect}}
- {kind: GatewayClass, metadata: {name: theirs}, spec: {controllerName: example.com/other}}
- kind: Service
  metadata: {name: web}
  spec: {ports: [{name: admin, port: 9}, {name: http, port: 80}, {name: dns, port: 53, protocol: UDP}]}
- kind: EndpointSlice
  metadata: {name: web-1, labels: {kubernetes.io/service-name: web}}
  addressType: IPv4
  ports: [{name: admin, port: 9090}, {name: http, port: 8080}, {name: dns, port: 5353, protocol: UDP}]
  endpoints: [{addresses: [10.0.0.1], nodeName: n1}, {addresses: [10.0.0.2]}]
