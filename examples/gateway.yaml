# An administrator's part: public addresses, and a tenant that may use them.
apiVersion: v1
kind: Namespace
metadata:
  name: epic
---
apiVersion: epic.acnodal.io/v1
kind: ServicePrefix
metadata:
  name: public
  namespace: epic
spec:
  public-pool:
    subnet: 192.0.2.0/24
    pool: 192.0.2.10-192.0.2.99
    aggregation: /32
---
apiVersion: v1
kind: Namespace
metadata:
  name: epic-shop
---
apiVersion: epic.acnodal.io/v1
kind: Account
metadata:
  name: shop
  namespace: epic-shop
spec:
  backends: Direct
---
apiVersion: epic.acnodal.io/v1
kind: LBServiceGroup
metadata:
  name: web
  namespace: epic-shop
  labels:
    epic.acnodal.io/owning-account: shop
    epic.acnodal.io/owning-serviceprefix: public
spec:
  endpoint-template:
    dnsName: "{{.LBName}}.{{.Account}}.example.net"
---
# The tenant's part: a gateway, a route, and a server to send requests to.
apiVersion: epic.acnodal.io/v1
kind: GWProxy
metadata:
  name: storefront
  namespace: epic-shop
  labels:
    epic.acnodal.io/owning-lbservicegroup: web
spec:
  gateway:
    listeners: [{name: http, protocol: HTTP, port: 80}]
---
apiVersion: epic.acnodal.io/v1
kind: GWRoute
metadata:
  name: catalog
  namespace: epic-shop
spec:
  http:
    parentRefs: [{name: storefront}]
    rules:
      - backendRefs: [{name: catalog, port: 8080}]
---
apiVersion: v1
kind: Pod
metadata:
  name: catalog
  namespace: epic-shop
  labels: {app: catalog}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: server
      image: lab.local/busybox:1
      command: [sh, -c, "echo Hello from the catalog > /tmp/index.html && exec httpd -f -p 8080 -h /tmp"]
---
apiVersion: v1
kind: Service
metadata:
  name: catalog
  namespace: epic-shop
spec:
  clusterIP: 10.96.0.80  # fixed, so that the slice below can name it
  selector: {app: catalog}
  ports: [{port: 8080}]
---
apiVersion: epic.acnodal.io/v1
kind: GWEndpointSlice
metadata:
  name: catalog
  namespace: epic-shop
spec:
  parentRef: {uid: catalog}  # the name that routes use
  addressType: IPv4
  ports: [{port: 8080}]
  endpoints: [{addresses: [10.96.0.80]}]
  nodeAddresses: {}
