apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioningplans.kueue-usher.dev
spec:
  group: kueue-usher.dev
  scope: Cluster
  names:
    kind: ProvisioningPlan
    listKind: ProvisioningPlanList
    plural: provisioningplans
    singular: provisioningplan
    shortNames: [provplan]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: First step, type: string, jsonPath: '.spec.steps[0].config' }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: Ways to get machines, tried in order. An AdmissionCheck names it in place of a ProvisioningRequestConfig.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: self.metadata.name.matches('^[a-z0-9-]{1,63}$')
              message: the name must be a DNS label, since an AdmissionCheck's parameters can name nothing else
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [steps]
              properties:
                steps:
                  description: A step that fails, loses its booking or times out gives way to the next, with quota kept.
                  type: array
                  minItems: 1
                  maxItems: 8
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [config]
                    properties:
                      config:
                        description: The name of a ProvisioningRequestConfig.
                        type: string
                        maxLength: 253
                        pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                      timeout:
                        description: How long to wait for capacity, from the creation of this step's request.
                        type: string
                        maxLength: 32
                        x-kubernetes-validations:
                          - rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('1s')
                            message: must be a duration of at least 1s in h, m, s or ms, such as 90s, 5m or 1h30m
                onFailure:
                  description: What to do by the cause. With no match, the next step is tried.
                  type: array
                  maxItems: 32
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [reason, action]
                    properties:
                      reason:
                        description: The reason of the request's Failed condition, or Timeout. The first match wins.
                        type: string
                        maxLength: 128
                        pattern: '^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$'
                      action:
                        description: NextStep falls back, Retry skips the remaining steps, and Reject deactivates the Workload.
                        type: string
                        enum: [NextStep, Retry, Reject]
