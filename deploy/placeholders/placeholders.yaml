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
