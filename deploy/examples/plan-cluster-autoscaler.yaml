# For cluster-autoscaler: try a spot node group for ten minutes, then scale an on-demand one up all at once.
# The job starts when all its nodes are there. Change the labels and the taint to those of your node groups.
apiVersion: kueue-usher.dev/v1alpha1
kind: ProvisioningPlan
metadata:
  name: spot-or-atomic
spec:
  managedResources: [nvidia.com/gpu]
  steps:
    - name: spot
      provider: Placeholders
      nodeSelector: { pool: spot }
      tolerations: [{ key: spot, operator: Exists }]
      timeout: 10m
      # After a stock-out, jobs that are no smaller go straight to on-demand for this long.
      coolDown: 10m
    - name: on-demand
      config: spot-or-atomic
      nodeSelector: { pool: on-demand }
      # This class says Provisioned as soon as the cloud takes the order, before any node has booted.
      readyWhen: Placed
      # Without a timeout, a request that finds no capacity holds its quota for up to seven days.
      timeout: 30m
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata:
  name: spot-or-atomic
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  managedResources: [nvidia.com/gpu]
  # The last step's strategy governs the plan's retries.
  retryStrategy: { backoffLimitCount: 5, backoffBaseSeconds: 120, backoffMaxSeconds: 1800 }
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: spot-or-atomic
spec:
  controllerName: kueue-usher/provisioning-request
  parameters:
    apiGroup: kueue-usher.dev
    kind: ProvisioningPlan
    name: spot-or-atomic
---
# One flavor covers both pools, so that a job keeps its quota when it falls back.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: spot-or-atomic
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: spot-or-atomic
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: spot-or-atomic
          resources:
            - { name: cpu, nominalQuota: 256 }
            - { name: memory, nominalQuota: 2Ti }
            - { name: nvidia.com/gpu, nominalQuota: 16 }
  admissionChecksStrategy:
    admissionChecks:
      - name: spot-or-atomic
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: spot-or-atomic
  namespace: default
spec:
  clusterQueue: spot-or-atomic
