# Multi-node training on GKE, with one queue for GPUs and one for TPU slices. Change the zones to yours.
# For a topology-aware flavor, also list the check of topology-marker.yaml in the ClusterQueue.
#
# GPUs: spot nodes in one zone, else queued provisioning, which needs a pool made with --flex-start
# --enable-queued-provisioning.
apiVersion: kueue-usher.dev/v1alpha1
kind: ProvisioningPlan
metadata:
  name: gke-training
spec:
  managedResources: [nvidia.com/gpu]
  steps:
    - name: spot
      provider: Placeholders
      nodeSelector: { cloud.google.com/gke-spot: 'true' }
      # The zones are tried in turn, and share the timeout.
      sameDomain: { key: topology.kubernetes.io/zone, values: [us-central1-a, us-central1-b, us-central1-c] }
      # What GKE's webhooks add to each pod: here, the sidecar of Cloud Storage FUSE. List extra NICs in the same way.
      add:
        resources: { cpu: 250m, memory: 256Mi, ephemeral-storage: 5Gi }
      timeout: 30m
      # After a stock-out, jobs that are no smaller pass that zone over for this long.
      coolDown: 10m
    # GKE puts all the nodes of a queued request in one zone, so this step needs no sameDomain.
    - name: queued
      config: gke-training
      add:
        resources: { cpu: 250m, memory: 256Mi, ephemeral-storage: 5Gi }
      timeout: 12h
  onFailure:
    # When the last zone has refused too, do not wait for the timeout.
    - { reason: NoCapacity, action: NextStep }
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata:
  name: gke-training
spec:
  provisioningClassName: queued-provisioning.gke.io
  managedResources: [nvidia.com/gpu]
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
  name: gke-training
spec:
  controllerName: kueue-usher/provisioning-request
  parameters:
    apiGroup: kueue-usher.dev
    kind: ProvisioningPlan
    name: gke-training
---
# One flavor covers every pool, so that a job keeps its quota when it moves to another.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: gke-training
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: gke-training
spec:
  namespaceSelector: {}
  resourceGroups:
    # Kueue admits no job that asks for a resource which is not listed here.
    - coveredResources: [cpu, memory, nvidia.com/gpu, ephemeral-storage]
      flavors:
        - name: gke-training
          resources:
            - { name: cpu, nominalQuota: 1536 }
            - { name: memory, nominalQuota: 16Ti }
            - { name: nvidia.com/gpu, nominalQuota: 64 }
            - { name: ephemeral-storage, nominalQuota: 8Ti }
  admissionChecksStrategy:
    admissionChecks:
      - name: gke-training
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: gke-training
  namespace: default
spec:
  clusterQueue: gke-training
---
# TPUs: a slice is a node pool, and each replica of a JobSet gets one of its own. For its pods to find their slices,
# annotate the JobSet with alpha.jobset.sigs.k8s.io/exclusive-topology: cloud.google.com/gke-nodepool.
apiVersion: kueue-usher.dev/v1alpha1
kind: ProvisioningPlan
metadata:
  name: gke-slices
spec:
  managedResources: [google.com/tpu]
  retryStrategy: { backoffLimitCount: 5, backoffBaseSeconds: 120, backoffMaxSeconds: 1800 }
  steps:
    - name: slices
      provider: Placeholders
      sameDomain: { key: cloud.google.com/gke-nodepool, per: Slice }
      timeout: 45m
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: gke-slices
spec:
  controllerName: kueue-usher/provisioning-request
  parameters:
    apiGroup: kueue-usher.dev
    kind: ProvisioningPlan
    name: gke-slices
---
# One flavor covers every pool, so that a job keeps its quota when it moves to another.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: gke-slices
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: gke-slices
spec:
  namespaceSelector: {}
  resourceGroups:
    # Kueue admits no job that asks for a resource which is not listed here.
    - coveredResources: [cpu, memory, google.com/tpu]
      flavors:
        - name: gke-slices
          resources:
            - { name: cpu, nominalQuota: 3584 }
            - { name: memory, nominalQuota: 6Ti }
            - { name: google.com/tpu, nominalQuota: 64 }
  admissionChecksStrategy:
    admissionChecks:
      - name: gke-slices
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: gke-slices
  namespace: default
spec:
  clusterQueue: gke-slices
