apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ipaddressclaims.ipam.cluster.x-k8s.io
spec:
  group: ipam.cluster.x-k8s.io
  names:
    kind: IPAddressClaim
    listKind: IPAddressClaimList
    plural: ipaddressclaims
    singular: ipaddressclaim
    categories:
    - cluster-api
  scope: Namespaced
  versions:
  - name: v1beta2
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
              poolRef:
                type: object
                properties:
                  apiGroup:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                required:
                - kind
                - name
              clusterName:
                type: string
            required:
            - poolRef
          status:
            type: object
            properties:
              addressRef:
                type: object
                properties:
                  name:
                    type: string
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
          apiVersion:
            type: string
          kind:
            type: string
        description: A request for one address of a pool.
        required:
        - spec
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Pool Name
      jsonPath: .spec.poolRef.name
      type: string
    - name: Pool Kind
      jsonPath: .spec.poolRef.kind
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
  - name: v1beta1
    served: true
    storage: false
    schema:
      openAPIV3Schema:
        type: object
        properties:
          metadata:
            type: object
          spec:
            type: object
            properties:
              poolRef:
                type: object
                properties:
                  apiGroup:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                required:
                - kind
                - name
              clusterName:
                type: string
            required:
            - poolRef
          status:
            type: object
            properties:
              addressRef:
                type: object
                properties:
                  name:
                    type: string
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    severity:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
                      format: date-time
                  required:
                  - type
                  - status
              v1beta2:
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
        description: A request for one address of a pool.
        required:
        - spec
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Pool Name
      jsonPath: .spec.poolRef.name
      type: string
    - name: Pool Kind
      jsonPath: .spec.poolRef.kind
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
