apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: accounts.epic.acnodal.io
spec:
  group: epic.acnodal.io
  names:
    kind: Account
    listKind: AccountList
    plural: accounts
    singular: account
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
              proxyLimit:
                type: integer
                description: The most gateways that the namespace may have.
                default: 2
              backends:
                type: string
                enum:
                - Direct
                - Tunnel
                description: Direct lets the account's proxies dial any address that this cluster's pods can reach.
                default: Tunnel
              signedOnly:
                type: boolean
                description: Refuse tunnels in EPIC's formats, which anyone who can reach the gateway can take over.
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
        description: A tenant.
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
