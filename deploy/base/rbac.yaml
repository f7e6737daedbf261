apiVersion: v1
kind: ServiceAccount
metadata:
  name: usher
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher
rules:
  # The patch sets spec.active=false after a rejection.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, watch, patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/status, admissionchecks/status]
    verbs: [patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, provisioningrequestconfigs, resourceflavors]
    verbs: [list, watch]
  - apiGroups: [kueue-usher.dev]
    resources: [provisioningplans]
    verbs: [list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [get, list, watch, create, delete]
  # The update is for a flavor that changes after its template is made and before the request is.
  - apiGroups: ['']
    resources: [podtemplates]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # The list is only for `usher doctor`, run in a worker's pod.
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: usher
subjects:
  - kind: ServiceAccount
    name: usher
    namespace: usher-system
