apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: peerpodconfigs.confidentialcontainers.org
spec:
  group: confidentialcontainers.org
  names:
    kind: PeerPodConfig
    listKind: PeerPodConfigList
    plural: peerpodconfigs
    singular: peerpodconfig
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
              cloudSecretName:
                type: string
                description: The Secret that is loaded into the adaptor's environment.
                default: peer-pods-secret
              configMapName:
                type: string
                description: The ConfigMap that is loaded into the adaptor's environment, over the Secret.
                default: peer-pods-cm
              limit:
                type: string
                description: How many peer pods there may be; 1 if unset. See limitScope.
              limitScope:
                type: string
                enum:
                - Cluster
                - Node
                description: Whether the limit is for each node or is shared out. Cluster if labelSelector is set, else
                  Node.
              nodeLimits:
                type: array
                items:
                  type: object
                  properties:
                    nodeSelector:
                      type: object
                      additionalProperties:
                        type: string
                      description: The labels of the nodes that this is for.
                    limit:
                      type: string
                      description: How many peer pods each of them may hold.
                  required:
                  - nodeSelector
                  - limit
                description: Other limits for some nodes. The first that matches applies.
              nodeSelector:
                type: object
                additionalProperties:
                  type: string
                description: The labels of the nodes to use. Unset means node.kubernetes.io/worker="", and empty means
                  every node.
              labelSelector:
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
                description: The earlier way to choose the nodes.
              instanceType:
                type: string
                description: Stored, and not used.
              serviceAccountName:
                type: string
                description: The adaptor's account. Unset, a new DaemonSet gets the manager's default and an existing
                  one keeps its own.
              rollOnConfigChange:
                type: boolean
                description: Restart the adaptors when the Secret or the ConfigMap changes. That strands their running
                  peer pods.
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
              setupCompleted:
                type: boolean
                description: Whether every selected node runs an adaptor and has its capacity.
              nodes:
                type: integer
                description: How many nodes this object governs.
              capacity:
                type: integer
                description: How many peer pods those nodes offer now.
          apiVersion:
            type: string
          kind:
            type: string
        description: Runs the cloud adaptor on the selected nodes, and lets each hold so many peer pods.
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      type: string
    - name: Nodes
      jsonPath: .status.nodes
      type: integer
    - name: Capacity
      jsonPath: .status.capacity
      type: integer
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
