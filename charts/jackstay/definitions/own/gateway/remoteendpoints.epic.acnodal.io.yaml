apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: remoteendpoints.epic.acnodal.io
spec:
  group: epic.acnodal.io
  names:
    kind: RemoteEndpoint
    listKind: RemoteEndpointList
    plural: remoteendpoints
    singular: remoteendpoint
    shortNames:
    - rep
    - reps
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
              cluster:
                type: string
              address:
                type: string
              port:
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
              node-address:
                type: string
            required:
            - cluster
            - address
            - port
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
              proxy-ifindex:
                type: integer
              tunnel-id:
                type: integer
          apiVersion:
            type: string
          kind:
            type: string
        description: One backend of a LoadBalancer.
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Address
      jsonPath: .spec.address
      type: string
    - name: Node Address
      jsonPath: .spec.node-address
      type: string
    - name: Port
      jsonPath: .spec.port.port
      type: integer
    - name: Protocol
      jsonPath: .spec.port.protocol
      type: string
    - name: Ready
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
