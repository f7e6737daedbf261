# A first queue, for a cluster that has none. `usher init autoscaled` prints a plan and a check for it.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: autoscaled
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: autoscaled
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: autoscaled
          resources:
            - { name: cpu, nominalQuota: 256 }
            - { name: memory, nominalQuota: 2Ti }
            - { name: nvidia.com/gpu, nominalQuota: 16 }
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: autoscaled
  namespace: default
spec:
  clusterQueue: autoscaled
