apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: epics.epic.acnodal.io
spec:
  group: epic.acnodal.io
  names:
    kind: EPIC
    listKind: EPICList
    plural: epics
    singular: epic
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
              envoy-image:
                type: string
                description: The proxies' image, unless their group names one.
              eds-image:
                type: string
                description: Not used.
              xds-image:
                type: string
                description: Not used.
              service-cidr:
                type: string
                description: 'Not used: source rules keep the cluster''s own traffic on eth0.'
              base:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: The nodes' tunnel settings.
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
              current-tunnel-id:
                type: integer
              current-group-id:
                type: integer
          apiVersion:
            type: string
          kind:
            type: string
        description: Settings for every gateway. Optional; only the one named epic in the namespace epic counts.
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
