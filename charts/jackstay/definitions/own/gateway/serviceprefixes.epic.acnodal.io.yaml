apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: serviceprefixes.epic.acnodal.io
spec:
  group: epic.acnodal.io
  names:
    kind: ServicePrefix
    listKind: ServicePrefixList
    plural: serviceprefixes
    singular: serviceprefix
    shortNames:
    - sp
    - sps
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
              public-pool:
                type: object
                properties:
                  pool:
                    type: string
                    description: A range (first-last) or a CIDR, which runs from the address as written to the end of
                      its network.
                  subnet:
                    type: string
                    description: The network that the pool lies in.
                  aggregation:
                    type: string
                    description: 'The route that nodes get for an address: `default` for the whole subnet, or a length
                      such as /32.'
                  multus-bridge:
                    type: string
                    description: The bridge on each node that proxy pods are plugged into.
                    default: multus0
                required:
                - pool
                - subnet
                - aggregation
                description: The gateways' public addresses.
              alt-pool:
                type: object
                properties:
                  pool:
                    type: string
                    description: A range (first-last) or a CIDR, which runs from the address as written to the end of
                      its network.
                  subnet:
                    type: string
                    description: The network that the pool lies in.
                  aggregation:
                    type: string
                    description: 'The route that nodes get for an address: `default` for the whole subnet, or a length
                      such as /32.'
                  multus-bridge:
                    type: string
                    description: The bridge on each node that proxy pods are plugged into.
                    default: multus0
                required:
                - pool
                - subnet
                - aggregation
                description: 'A second address for each gateway: the IPv4 source of one whose public address is IPv6.'
              network-attachment:
                type: boolean
                description: Make a NetworkAttachmentDefinition for the bridge, as EPIC does. Any pod that may use it
                  can take any address.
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
        description: Addresses for gateways. It lives in the namespace epic.
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
