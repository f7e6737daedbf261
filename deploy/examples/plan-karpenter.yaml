# For Karpenter: try spot nodes for five minutes, then on-demand ones. The job starts when all its nodes are there.
# It needs NodePools that offer GPU nodes of both capacity types.
apiVersion: kueue-usher.dev/v1alpha1
kind: ProvisioningPlan
metadata:
  name: spot-first
spec:
  managedResources: [nvidia.com/gpu]
  retryStrategy: { backoffLimitCount: 5, backoffBaseSeconds: 120, backoffMaxSeconds: 1800 }
  steps:
    - name: spot
      provider: Placeholders
      nodeSelector: { karpenter.sh/capacity-type: spot }
      timeout: 5m
      # After a stock-out, jobs that are no smaller go straight to on-demand for this long.
      coolDown: 10m
    - name: on-demand
      provider: Placeholders
      nodeSelector: { karpenter.sh/capacity-type: on-demand }
      timeout: 20m
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: spot-first
spec:
  controllerName: kueue-usher/provisioning-request
  parameters:
    apiGroup: kueue-usher.dev
    kind: ProvisioningPlan
    name: spot-first
---
# One flavor covers both pools, so that a job keeps its quota when it falls back.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: spot-first
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: spot-first
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: spot-first
          resources:
            - { name: cpu, nominalQuota: 256 }
            - { name: memory, nominalQuota: 2Ti }
            - { name: nvidia.com/gpu, nominalQuota: 16 }
  admissionChecksStrategy:
    admissionChecks:
      - name: spot-first
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: spot-first
  namespace: default
spec:
  clusterQueue: spot-first
