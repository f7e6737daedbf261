# Written by `npm run manifests` from deploy/crds/provisioningplans.yaml.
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
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: First step, type: string, jsonPath: ".spec.steps[0]['name','config','provider']" }
        - { name: Usable, type: string, jsonPath: '.status.conditions[?(@.type=="Usable")].status' }
        - { name: Open, type: integer, jsonPath: .status.openOrders }
        - { name: In line, type: integer, jsonPath: .status.inLine }
        - { name: Cooling down, type: string, jsonPath: .status.coolingDown }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Problem, type: string, jsonPath: '.status.conditions[?(@.status=="False")].message' }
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
                managedResources:
                  description: For steps with no config. Only pod sets that need one of these are ordered; with none, all are.
                  type: array
                  maxItems: 100
                  x-kubernetes-list-type: set
                  items:
                    {
                      type: string,
                      maxLength: 317,
                      pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$',
                    }
                retryStrategy:
                  description: For steps with no config. The fields and defaults are those of a ProvisioningRequestConfig.
                  type: object
                  properties:
                    backoffLimitCount: { type: integer, format: int32, minimum: 0, default: 3 }
                    backoffBaseSeconds: { type: integer, format: int32, minimum: 0, default: 60 }
                    backoffMaxSeconds: { type: integer, format: int32, minimum: 0, default: 1800 }
                maxInFlight:
                  description: The most orders that may be open at once. Other jobs wait in line, by priority and then by reservation.
                  type: integer
                  format: int32
                  minimum: 1
                  maximum: 1000
                steps:
                  description: A step that fails, loses its booking or times out gives way to the next, with quota kept.
                  type: array
                  minItems: 1
                  maxItems: 8
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    x-kubernetes-validations:
                      - rule: has(self.config) || (has(self.provider) && self.provider == 'Placeholders')
                        fieldPath: .config
                        message: a ProvisioningRequest step must name a config
                      - rule: "!has(self.readyWhen) || self.readyWhen == 'Placed' || !has(self.provider) || self.provider != 'Placeholders'"
                        fieldPath: .readyWhen
                        message: a Placeholders step is always Ready when Placed
                      - rule: '!has(self.sameDomain) || !has(self.nodeSelector) || !(self.sameDomain.key in self.nodeSelector)'
                        fieldPath: .sameDomain
                        message: the nodeSelector already fixes this label; list the value in sameDomain.values, or leave sameDomain out
                    properties:
                      name:
                        description: Shown wherever the step is.
                        type: string
                        maxLength: 63
                        pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
                      provider:
                        description: How machines are ordered. The default is ProvisioningRequest.
                        type: string
                        maxLength: 32
                        enum: [ProvisioningRequest, Placeholders]
                      readyWhen:
                        description: Provisioned, the default, takes the autoscaler's word. Placed then waits until a placeholder for each pod is bound.
                        type: string
                        maxLength: 32
                        enum: [Provisioned, Placed]
                      nodeSelector:
                        description: Goes into the order and onto the job's pods. A step that contradicts the pod or its flavor is skipped.
                        type: object
                        maxProperties: 16
                        additionalProperties:
                          { type: string, maxLength: 63, pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$' }
                        x-kubernetes-validations:
                          - rule: self.all(key, key.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                            message: each key must be a label key, such as pool or topology.kubernetes.io/zone
                      tolerations:
                        description: Go into the order and onto the job's pods.
                        type: array
                        maxItems: 8
                        x-kubernetes-list-type: atomic
                        items:
                          type: object
                          x-kubernetes-validations:
                            - rule: has(self.key) || (has(self.operator) && self.operator == 'Exists')
                              message: a toleration with no key must have the operator Exists
                            - rule: "!has(self.operator) || self.operator != 'Exists' || !has(self.value) || self.value == ''"
                              message: a toleration with the operator Exists must have no value
                            - rule: "!has(self.tolerationSeconds) || (has(self.effect) && self.effect == 'NoExecute')"
                              message: a toleration with tolerationSeconds must have the effect NoExecute
                          properties:
                            key:
                              {
                                type: string,
                                maxLength: 317,
                                pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$',
                              }
                            operator: { type: string, maxLength: 6, enum: [Equal, Exists] }
                            value:
                              { type: string, maxLength: 63, pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$' }
                            effect: { type: string, maxLength: 16, enum: [NoSchedule, PreferNoSchedule, NoExecute] }
                            tolerationSeconds: { type: integer, format: int64 }
                      omit:
                        description: What to leave out of the order, because the autoscaler cannot simulate it.
                        type: object
                        properties:
                          resources:
                            type: array
                            maxItems: 32
                            x-kubernetes-list-type: set
                            items:
                              {
                                type: string,
                                maxLength: 317,
                                pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$',
                              }
                          volumes: { type: boolean }
                          deviceClasses:
                            description: Claims of these DeviceClasses are left off the placeholders.
                            type: array
                            maxItems: 32
                            x-kubernetes-list-type: set
                            items:
                              type: string
                              maxLength: 253
                              pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                      add:
                        description: What to add to each pod of the order, because a webhook adds it to the job's pods.
                        type: object
                        properties:
                          resources:
                            type: object
                            maxProperties: 32
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                              anyOf: [{ type: integer }, { type: string }]
                              minimum: 0
                              maxLength: 32
                              pattern: '^([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][0-9]{1,2})?$'
                            x-kubernetes-validations:
                              - rule: self.all(key, key in ['cpu', 'memory', 'ephemeral-storage'] || key.matches('^(hugepages-|[a-z0-9]([-a-z0-9.]*[a-z0-9])?/)[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                                message: each key must be a resource, such as cpu, memory, ephemeral-storage or example.com/nic
                      allow:
                        description: What a job may have its placeholders carry.
                        type: object
                        properties:
                          deviceClasses:
                            description: Placeholders claim devices of these DeviceClasses as the job's pods do.
                            type: array
                            maxItems: 32
                            x-kubernetes-list-type: set
                            items:
                              type: string
                              maxLength: 253
                              pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                          schedulers:
                            description: Placeholders go to the job's scheduler if it is one of these.
                            type: array
                            maxItems: 32
                            x-kubernetes-list-type: set
                            items:
                              type: string
                              maxLength: 253
                              pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                      sameDomain:
                        description: All the pods of the order get nodes with one value of a label, such as one zone.
                        type: object
                        required: [key]
                        properties:
                          key:
                            type: string
                            maxLength: 317
                            pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                          values:
                            description: Tried in turn. With none, usher tries those that nodes show, and then lets the autoscaler choose.
                            type: array
                            minItems: 1
                            maxItems: 64
                            x-kubernetes-list-type: set
                            items:
                              { type: string, maxLength: 63, pattern: '^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$' }
                          per:
                            description: Job, the default, has one domain for all. Slice gives each replica of a JobSet its own.
                            type: string
                            enum: [Job, Slice]
                      podSets:
                        description: Largest orders unlike pod sets as one, sized for the largest, for classes that take a single pod set.
                        type: string
                        enum: [Largest]
                      coolDown:
                        description: After an order fails or times out here, jobs that could fare no better skip this step for so long.
                        type: string
                        maxLength: 32
                        x-kubernetes-validations:
                          - rule: "self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h|d))+$') && (self.contains('d') ? self.matches('[1-9][0-9.]*d') : duration(self) >= duration('1s'))"
                            message: must be a duration of at least 1s in d, h, m, s or ms, such as 90s, 5m or 1h30m
                      flavor:
                        description: The step serves only reservations on this ResourceFlavor. A job on another is evicted and steered here.
                        type: string
                        maxLength: 253
                        pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                      recoverWithin:
                        description: A running job that has lost a node, and is not whole again in this time, goes on at the next step.
                        type: string
                        maxLength: 32
                        x-kubernetes-validations:
                          - rule: "self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h|d))+$') && (self.contains('d') ? self.matches('[1-9][0-9.]*d') : duration(self) >= duration('1s'))"
                            message: must be a duration of at least 1s in d, h, m, s or ms, such as 90s, 5m or 1h30m
                      maxInterruptions:
                        description: After a job has lost so many nodes on this step, its next start is at the next step.
                        type: integer
                        format: int32
                        minimum: 1
                      price:
                        description: Of one accelerator-hour, for the report and the metrics. Use one currency in all plans.
                        type: number
                        minimum: 0
                        maximum: 1000000000
                      config:
                        description: The name of a ProvisioningRequestConfig.
                        type: string
                        maxLength: 253
                        pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                      timeout:
                        description: How long to wait for capacity, from the creation of this step's order. With none, it waits for as long as it takes.
                        type: string
                        maxLength: 32
                        x-kubernetes-validations:
                          - rule: "self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h|d))+$') && (self.contains('d') ? self.matches('[1-9][0-9.]*d') : duration(self) >= duration('1s'))"
                            message: must be a duration of at least 1s in d, h, m, s or ms, such as 90s, 5m or 1h30m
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
                        description: The reason of the request's Failed, Provisioned=False or Accepted=False condition, or NoCapacity, BadNodes, CannotOrder or Timeout. The first match wins.
                        type: string
                        maxLength: 128
                        pattern: '^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$'
                      action:
                        description: NextStep falls back, Retry skips the remaining steps, and Reject deactivates the Workload.
                        type: string
                        enum: [NextStep, Retry, Reject]
            status:
              type: object
              properties:
                conditions:
                  description: Usable says whether orders can be placed, and why not.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: { type: string }
                      status: { type: string }
                      reason: { type: string }
                      message: { type: string }
                      lastTransitionTime: { type: string, format: date-time }
                      observedGeneration: { type: integer }
                openOrders: { type: integer, description: Orders that are made and not yet Ready. }
                inLine: { type: integer, description: Jobs that wait for a turn. }
                coolingDown: { type: string, description: The steps that some jobs now skip. }
                turns:
                  description: The jobs that may have an open order under maxInFlight.
                  type: array
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [workload, uid, check, since]
                    properties:
                      workload: { type: string, description: NAMESPACE/NAME }
                      uid: { type: string }
                      check: { type: string }
                      evictions: { type: integer, description: Tells the Workload's reservations apart. }
                      since: { type: string, format: date-time }
                      step: { type: integer, description: The furthest step that it has reached. }
                      stepSince: { type: string, format: date-time }
                      revokedAt: { type: string, format: date-time, description: It is giving the turn up. }
                      revokedFor: { type: string, description: Refused or Overdue. }
                rests:
                  description: The jobs that have lost a turn, and let others go first.
                  type: array
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [workload, uid, check, reason, until]
                    properties:
                      workload: { type: string, description: NAMESPACE/NAME }
                      uid: { type: string }
                      check: { type: string }
                      reason: { type: string, description: Refused or Overdue. }
                      until: { type: string, format: date-time }
                cappedChecks:
                  description: When each AdmissionCheck came under maxInFlight. Its older orders need no turn.
                  type: array
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [name, since]
                    properties:
                      name: { type: string }
                      since: { type: string, format: date-time }
                coolDowns:
                  description: Recent failures. Jobs with the same constraints and at least this demand skip the step.
                  type: array
                  x-kubernetes-list-type: atomic
                  items:
                    type: object
                    required: [step, pool, until, reason, demand]
                    properties:
                      step: { type: integer }
                      pool:
                        { type: string, description: A digest of the step. An edit of the step ends its cool-downs. }
                      domain: { type: string, description: 'The one domain that cools down, as label=value.' }
                      until: { type: string, format: date-time }
                      reason: { type: string }
                      triedBy: { type: string, description: The uid of the one Workload that now tries the step again. }
                      demand:
                        type: array
                        items:
                          type: object
                          required: [constraints, count, requests]
                          properties:
                            constraints:
                              {
                                type: string,
                                description: A digest of the flavors and of what else limits the pods to some nodes.,
                              }
                            count: { type: integer }
                            requests: { type: object, additionalProperties: { type: number } }
