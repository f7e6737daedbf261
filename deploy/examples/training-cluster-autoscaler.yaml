# Multi-node training on cluster-autoscaler: all of a job's nodes are in one zone, spot if any zone has enough, else
# on-demand. It needs one node group for each zone and pool. Change the zones, the labels and the taint to yours.
# For a topology-aware flavor, also list the check of topology-marker.yaml in the ClusterQueue.
apiVersion: kueue-usher.dev/v1alpha1
kind: ProvisioningPlan
metadata:
  name: autoscaler-training
spec:
  managedResources: [nvidia.com/gpu]
  steps:
    - name: spot
      provider: Placeholders
      nodeSelector: { pool: spot }
      tolerations: [{ key: spot, operator: Exists }]
      # The zones are tried in turn, and share the timeout. If your fabric has a label of its own, use that as the key.
      sameDomain: { key: topology.kubernetes.io/zone, values: [us-east-1a, us-east-1b, us-east-1c] }
      # For jobs that claim their GPUs through DRA.
      allow: { deviceClasses: [gpu.nvidia.com] }
      # An NVLink channel works only in the job's namespace, so a placeholder cannot claim one.
      omit: { deviceClasses: [compute-domain-default-channel.nvidia.com] }
      timeout: 30m
      # After a stock-out, jobs that are no smaller pass that zone over for this long.
      coolDown: 10m
    - name: on-demand
      config: autoscaler-training
      nodeSelector: { pool: on-demand }
      sameDomain: { key: topology.kubernetes.io/zone, values: [us-east-1a, us-east-1b, us-east-1c] }
      # This class says Provisioned as soon as the cloud takes the order, before any node has booted.
      readyWhen: Placed
      timeout: 45m
  onFailure:
    # When the last zone has refused too, do not wait for the timeout.
    - { reason: NoCapacity, action: NextStep }
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata:
  name: autoscaler-training
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  managedResources: [nvidia.com/gpu]
  # The last step's strategy governs the plan's retries.
  retryStrategy: { backoffLimitCount: 5, backoffBaseSeconds: 120, backoffMaxSeconds: 1800 }
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: autoscaler-training
spec:
  controllerName: kueue-usher/provisioning-request
  parameters:
    apiGroup: kueue-usher.dev
    kind: ProvisioningPlan
    name: autoscaler-training
---
# One flavor covers every pool, so that a job keeps its quota when it moves to another.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: autoscaler-training
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: autoscaler-training
spec:
  namespaceSelector: {}
  resourceGroups:
    # Kueue admits no job that asks for a resource which is not listed here.
    - coveredResources: [cpu, memory, nvidia.com/gpu, nvidia.com/hostdev]
      flavors:
        - name: autoscaler-training
          resources:
            - { name: cpu, nominalQuota: 1536 }
            - { name: memory, nominalQuota: 16Ti }
            - { name: nvidia.com/gpu, nominalQuota: 64 }
            - { name: nvidia.com/hostdev, nominalQuota: 64 }
  admissionChecksStrategy:
    admissionChecks:
      - name: autoscaler-training
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: autoscaler-training
  namespace: default
spec:
  clusterQueue: autoscaler-training
