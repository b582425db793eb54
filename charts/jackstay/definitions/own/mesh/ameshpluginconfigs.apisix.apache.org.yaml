apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ameshpluginconfigs.apisix.apache.org
spec:
  group: apisix.apache.org
  names:
    kind: AmeshPluginConfig
    listKind: AmeshPluginConfigList
    plural: ameshpluginconfigs
    singular: ameshpluginconfig
    shortNames:
    - ampc
  scope: Namespaced
  versions:
  - name: v1alpha1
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
              plugins:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                      minLength: 1
                      description: An APISIX plugin, or one of an external runner.
                    type:
                      type: string
                      enum:
                      - ''
                      - post-req
                      - pre-req
                      description: Empty runs inside APISIX; the others run in an external runner.
                    config:
                      type: string
                      minLength: 2
                      description: 'The plugin''s settings: a JSON object, written as a string.'
                minItems: 1
                description: The plugins to give the selected pods.
              selector:
                type: object
                properties:
                  matchLabels:
                    type: object
                    additionalProperties:
                      type: string
                    description: Labels that must be present with these values.
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          type: string
                          description: The label that the operator applies to.
                        operator:
                          type: string
                          description: One of In, NotIn, Exists and DoesNotExist.
                        values:
                          type: array
                          items:
                            type: string
                          description: At least one for In and NotIn; none for the others.
                      required:
                      - key
                      - operator
                    description: Further terms.
                description: Which pods of this namespace. Without it, all of them.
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
              applied:
                type: object
                properties:
                  plugins:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                          minLength: 1
                          description: An APISIX plugin, or one of an external runner.
                        type:
                          type: string
                          enum:
                          - ''
                          - post-req
                          - pre-req
                          description: Empty runs inside APISIX; the others run in an external runner.
                        config:
                          type: string
                          minLength: 2
                          description: 'The plugin''s settings: a JSON object, written as a string.'
                    minItems: 1
                    description: The plugins to give the selected pods.
                  selector:
                    type: object
                    properties:
                      matchLabels:
                        type: object
                        additionalProperties:
                          type: string
                        description: Labels that must be present with these values.
                      matchExpressions:
                        type: array
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                              description: The label that the operator applies to.
                            operator:
                              type: string
                              description: One of In, NotIn, Exists and DoesNotExist.
                            values:
                              type: array
                              items:
                                type: string
                              description: At least one for In and NotIn; none for the others.
                          required:
                          - key
                          - operator
                        description: Further terms.
                    description: Which pods of this namespace. Without it, all of them.
                  generation:
                    type: integer
                description: The last valid spec, which stays in force while the spec is invalid.
              matchedPods:
                type: integer
                description: How many pods the selector matches.
              connectedPods:
                type: integer
                description: How many of those have a stream open.
              streams:
                type: object
                additionalProperties:
                  type: integer
                description: The connected pods, by the replica that serves them.
              overrides:
                type: array
                items:
                  type: string
                description: The configs that lose a plugin to this one on some pod.
              overriddenBy:
                type: array
                items:
                  type: string
                description: The configs to which this one loses a plugin on some pod.
          apiVersion:
            type: string
          kind:
            type: string
        description: Plugins for the proxies of the pods that it selects.
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Sync
      jsonPath: .status.conditions[?(@.type=="Sync")].status
      type: string
    - name: Effective
      jsonPath: .status.conditions[?(@.type=="Effective")].status
      type: string
    - name: Matched
      jsonPath: .status.matchedPods
      type: integer
    - name: Connected
      jsonPath: .status.connectedPods
      type: integer
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
