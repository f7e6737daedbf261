# For GKE: try an ordinary or reserved node pool for five minutes, then queued provisioning for two hours.
# It needs both pools, the second made with --flex-start --enable-queued-provisioning.
apiVersion: kueue-usher.dev/v1alpha1
kind: ProvisioningPlan
metadata:
  name: gke-gpus
spec:
  steps:
    - { config: gke-at-once, timeout: 5m }
    - { config: gke-queued, timeout: 2h }
  onFailure:
    # Waiting does not raise a project's quota. A stock-out, which has no rule, is retried.
    - { reason: QuotaExceeded, action: Reject }
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata:
  name: gke-at-once
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  managedResources: [nvidia.com/gpu]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata:
  name: gke-queued
spec:
  provisioningClassName: queued-provisioning.gke.io
  managedResources: [nvidia.com/gpu]
  parameters:
    # GKE takes the nodes back after this long, and the Workload is then deactivated.
    maxRunDurationSeconds: '86400'
  podSetUpdates:
    # Keeps the pods on the nodes that were made for them.
    nodeSelector:
      - key: autoscaling.gke.io/provisioning-request
        valueFromProvisioningClassDetail: ResizeRequestName
  retryStrategy: { backoffLimitCount: 5, backoffBaseSeconds: 120, backoffMaxSeconds: 1800 }
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: gke-gpus
spec:
  controllerName: kueue-usher/provisioning-request
  parameters:
    apiGroup: kueue-usher.dev
    kind: ProvisioningPlan
    name: gke-gpus
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: gke-gpus
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: gke-gpus
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: gke-gpus
          resources:
            - { name: cpu, nominalQuota: 256 }
            - { name: memory, nominalQuota: 2Ti }
            - { name: nvidia.com/gpu, nominalQuota: 16 }
  admissionChecksStrategy:
    admissionChecks:
      - name: gke-gpus
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: gke-gpus
  namespace: default
spec:
  clusterQueue: gke-gpus
