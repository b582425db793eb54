apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ipaddresses.ipam.cluster.x-k8s.io
spec:
  group: ipam.cluster.x-k8s.io
  names:
    kind: IPAddress
    listKind: IPAddressList
    plural: ipaddresses
    singular: ipaddress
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
              claimRef:
                type: object
                properties:
                  name:
                    type: string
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
              address:
                type: string
              prefix:
                type: integer
              gateway:
                type: string
            required:
            - claimRef
            - poolRef
            - address
            - prefix
          apiVersion:
            type: string
          kind:
            type: string
        description: An allocated address. These objects are the only record of what is in use.
        required:
        - spec
    additionalPrinterColumns:
    - name: Address
      jsonPath: .spec.address
      type: string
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
              claimRef:
                type: object
                properties:
                  name:
                    type: string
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
              address:
                type: string
              prefix:
                type: integer
              gateway:
                type: string
            required:
            - claimRef
            - poolRef
            - address
            - prefix
          apiVersion:
            type: string
          kind:
            type: string
        description: An allocated address. These objects are the only record of what is in use.
        required:
        - spec
    additionalPrinterColumns:
    - name: Address
      jsonPath: .spec.address
      type: string
    - name: Pool Name
      jsonPath: .spec.poolRef.name
      type: string
    - name: Pool Kind
      jsonPath: .spec.poolRef.kind
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
