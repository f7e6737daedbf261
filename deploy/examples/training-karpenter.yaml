# Multi-node training on Karpenter: all of a job's nodes are in one zone, spot if any zone has enough, else on-demand.
# It needs NodePools that offer GPU nodes of both capacity types. Change the zones to yours.
# For a topology-aware flavor, also list the check of topology-marker.yaml in the ClusterQueue.
apiVersion: kueue-usher.dev/v1alpha1
kind: ProvisioningPlan
metadata:
  name: karpenter-training
spec:
  managedResources: [nvidia.com/gpu]
  retryStrategy: { backoffLimitCount: 5, backoffBaseSeconds: 120, backoffMaxSeconds: 1800 }
  steps:
    - name: spot
      provider: Placeholders
      nodeSelector: { karpenter.sh/capacity-type: spot }
      # EFA traffic cannot cross zones. They are tried in turn, and share the timeout.
      sameDomain: { key: topology.kubernetes.io/zone, values: [us-east-1a, us-east-1b, us-east-1c] }
      # An NVLink channel works only in the job's namespace, so a placeholder cannot claim one.
      omit: { deviceClasses: [compute-domain-default-channel.nvidia.com] }
      timeout: 15m
      # After a stock-out, jobs that are no smaller pass that zone over for this long.
      coolDown: 10m
    - name: on-demand
      provider: Placeholders
      nodeSelector: { karpenter.sh/capacity-type: on-demand }
      sameDomain: { key: topology.kubernetes.io/zone, values: [us-east-1a, us-east-1b, us-east-1c] }
      omit: { deviceClasses: [compute-domain-default-channel.nvidia.com] }
      timeout: 45m
  onFailure:
    # When the last zone has refused too, do not wait for the timeout.
    - { reason: NoCapacity, action: NextStep }
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: karpenter-training
spec:
  controllerName: kueue-usher/provisioning-request
  parameters:
    apiGroup: kueue-usher.dev
    kind: ProvisioningPlan
    name: karpenter-training
---
# One flavor covers every pool, so that a job keeps its quota when it moves to another.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: karpenter-training
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: karpenter-training
spec:
  namespaceSelector: {}
  resourceGroups:
    # Kueue admits no job that asks for a resource which is not listed here.
    - coveredResources: [cpu, memory, nvidia.com/gpu, vpc.amazonaws.com/efa, hugepages-2Mi]
      flavors:
        - name: karpenter-training
          resources:
            - { name: cpu, nominalQuota: 1536 }
            - { name: memory, nominalQuota: 16Ti }
            - { name: nvidia.com/gpu, nominalQuota: 64 }
            - { name: vpc.amazonaws.com/efa, nominalQuota: 256 }
            - { name: hugepages-2Mi, nominalQuota: 80Gi }
  admissionChecksStrategy:
    admissionChecks:
      - name: karpenter-training
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: karpenter-training
  namespace: default
spec:
  clusterQueue: karpenter-training
