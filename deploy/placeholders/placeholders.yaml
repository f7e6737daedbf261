# Written by `npm run manifests` from deploy/chart/templates/placeholders.yaml.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "usher-placeholder"
description: Holds a machine until the job's own pod takes it.
# Below a job's pods, and above the -10 under which cluster-autoscaler ignores a pod.
value: -5
preemptionPolicy: Never
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "usher-placeholder-preempting"
description: The same, for a job whose own pods could preempt what is below it, such as balloon pods.
value: -5
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "usher-placeholder-ahead"
description: Takes one named node from the placeholders of a job that is further back in line.
value: -4
---
# Deleting it deletes the placeholders that are left.
apiVersion: v1
kind: Namespace
metadata:
  name: "usher-placeholders"
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: usher-placeholders
  namespace: "usher-placeholders"
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: usher
  namespace: "usher-placeholders"
rules:
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch, create, delete, deletecollection]
  # Autoscalers say in events why they make no node.
  - apiGroups: ['']
    resources: [events]
    verbs: [list, watch]
  # A budget keeps a starting job's pods from preempting another job's placeholders.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch, create, delete, deletecollection]
  # One Job with no pods owns the placeholders, and expires when no worker extends it.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [create, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher
  namespace: "usher-placeholders"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: usher
subjects:
  - kind: ServiceAccount
    name: usher
    namespace: "usher-system"
