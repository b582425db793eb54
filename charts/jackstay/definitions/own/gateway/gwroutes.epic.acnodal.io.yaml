apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gwroutes.epic.acnodal.io
spec:
  group: epic.acnodal.io
  names:
    kind: GWRoute
    listKind: GWRouteList
    plural: gwroutes
    singular: gwroute
    shortNames:
    - gwr
    - gwrs
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          metadata:
            type: object
          spec:
            type: object
            properties:
              clientRef:
                type: object
                properties:
                  clusterID:
                    type: string
                  namespace:
                    type: string
                  name:
                    type: string
                  uid:
                    type: string
                description: An object in the cluster that uses the gateway.
              http:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: The spec of an HTTPRoute. Parents are GWProxy names; a backend's name is the parentRef.uid
                  of its slices.
              tcp:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: The spec of a TCPRoute, likewise.
              udp:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: The spec of a UDPRoute, likewise.
              grpc:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: The spec of a GRPCRoute, likewise.
              tls:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: The spec of a TLSRoute, likewise.
              seniority:
                type: string
                description: The creation time and the name of the route in its own cluster, which settle a tie as Gateway
                  API has it.
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                      description: The aspect of the object that this is about.
                    status:
                      type: string
                      enum:
                      - 'False'
                      - 'True'
                      - Unknown
                    reason:
                      type: string
                      description: The cause, as one CamelCase word for programs.
                    message:
                      type: string
                      description: The cause, for people.
                    lastTransitionTime:
                      type: string
                      format: date-time
                      description: When the status last changed.
                    observedGeneration:
                      type: integer
                      description: The generation of the object that this was worked out from.
                  required:
                  - type
                  - status
                description: The state of the object, by aspect.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
            description: A status with conditions, to use as it is or to extend.
          apiVersion:
            type: string
          kind:
            type: string
        description: Rules that send a gateway's traffic to backends.
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Client Cluster
      jsonPath: .spec.clientRef.clusterID
      type: string
    - name: Client NS
      jsonPath: .spec.clientRef.namespace
      type: string
    - name: Client Name
      jsonPath: .spec.clientRef.name
      type: string
    - name: Accepted
      jsonPath: .status.conditions[?(@.type=="Accepted")].status
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
