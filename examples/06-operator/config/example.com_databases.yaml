---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: databases.example.com
spec:
  group: example.com
  names:
    kind: Database
    listKind: DatabaseList
    plural: databases
    singular: database
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.version
      name: Wanted
      type: string
    - jsonPath: .status.version
      name: Installed
      type: string
    - jsonPath: .status.upgrade.phase
      name: Upgrade
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Database is a database whose schema is kept at a version.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: DatabaseSpec is what the user wants.
            properties:
              version:
                minLength: 1
                type: string
            required:
            - version
            type: object
          status:
            description: DatabaseStatus is how far the operator has come.
            properties:
              conditions:
                description: Conditions are those of the upgrade, and ObservedGeneration
                  is the last that wanted its version.
                items:
                  description: Condition is one fact about a run, in the form that
                    "kubectl wait" reads.
                  properties:
                    message:
                      type: string
                    status:
                      type: string
                    type:
                      description: ConditionType names a fact about a run.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              from:
                description: From and To are the versions of the latest upgrade, and
                  Upgrade is the whole state of its run.
                type: string
              observedGeneration:
                format: int64
                type: integer
              to:
                type: string
              upgrade:
                type: object
                x-kubernetes-preserve-unknown-fields: true
              version:
                description: Version is that of the last upgrade that succeeded.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
