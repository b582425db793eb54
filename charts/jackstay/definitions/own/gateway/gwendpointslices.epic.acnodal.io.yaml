apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gwendpointslices.epic.acnodal.io
spec:
  group: epic.acnodal.io
  names:
    kind: GWEndpointSlice
    listKind: GWEndpointSliceList
    plural: gwendpointslices
    singular: gwendpointslice
    shortNames:
    - gwes
    - gwess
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
              parentRef:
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
                description: The Service. Routes name it by this uid.
              addressType:
                type: string
              endpoints:
                type: array
                items:
                  type: object
                  properties:
                    addresses:
                      type: array
                      items:
                        type: string
                    conditions:
                      type: object
                      additionalProperties:
                        type: boolean
                    nodeName:
                      type: string
                  required:
                  - addresses
                  x-kubernetes-preserve-unknown-fields: true
              ports:
                type: array
                items:
                  type: object
                  properties:
                    port:
                      type: integer
                    protocol:
                      type: string
                      default: TCP
                    appProtocol:
                      type: string
                    name:
                      type: string
              nodeAddresses:
                type: object
                additionalProperties:
                  type: string
                description: The address of each node, by name.
              signed:
                type: boolean
                description: Whether the tunnels to its nodes have our signed format, and not one of EPIC's.
              apiVersion:
                type: string
              kind:
                type: string
              metadata:
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
        description: Some of the endpoints of one backend, as in an EndpointSlice.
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
    - name: Ready
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
