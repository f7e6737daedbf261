# All that `usher run --dry-run` and `usher doctor` read. Bind it to whoever runs them.
# If plans use placeholders, also bind the `view` role in the placeholders' namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-reader
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, admissionchecks, provisioningrequestconfigs, resourceflavors, topologies, clusterqueues]
    verbs: [get, list, watch]
  - apiGroups: [kueue-usher.dev]
    resources: [provisioningplans]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [get, list, watch]
  - apiGroups: ['']
    resources: [podtemplates, nodes]
    verbs: [get, list, watch]
  # Only the pods of jobs that usher admitted are read, by a label. RBAC cannot say that.
  - apiGroups: ['']
    resources: [pods]
    verbs: [list, watch]
  # These three change what a pod really asks for.
  - apiGroups: ['', node.k8s.io, scheduling.k8s.io]
    resources: [limitranges, runtimeclasses, priorityclasses]
    verbs: [list, watch]
