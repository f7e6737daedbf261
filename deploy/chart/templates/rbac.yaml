apiVersion: v1
kind: ServiceAccount
metadata:
  name: usher
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher
rules:
  # The patch sets spec.active=false after a rejection, and keeps usher's annotations.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, watch, patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/status, admissionchecks/status]
    verbs: [patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, provisioningrequestconfigs, resourceflavors, topologies]
    verbs: [list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues]
    verbs: [get, list, watch]
  - apiGroups: [kueue-usher.dev]
    resources: [provisioningplans]
    verbs: [get, list, watch]
  - apiGroups: [kueue-usher.dev]
    resources: [provisioningplans/status]
    verbs: [patch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [get, list, watch, create, delete]
  # The update repairs a template in place, so that its request keeps its place in the cloud's queue.
  - apiGroups: ['']
    resources: [podtemplates]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # These three change what a pod really asks for.
  - apiGroups: ['']
    resources: [limitranges]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  {{- if .Values.placeholders.enabled }}
  # For placeholders: whether their nodes are Ready, and which zone a job's volumes are in.
  - apiGroups: ['']
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaimtemplates]
    verbs: [get]
  # Workers ask only for the pods of the jobs that they admitted, by a label. RBAC cannot say that.
  - apiGroups: ['']
    resources: [pods]
    verbs: [list, watch]
  {{- end }}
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
    namespace: {{ .Release.Namespace | quote }}
