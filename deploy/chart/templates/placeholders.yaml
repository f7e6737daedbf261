{{- if .Values.placeholders.enabled }}
{{- $namespace := .Values.placeholders.namespace }}
{{- if eq $namespace .Release.Namespace }}
{{- fail "placeholders.namespace is the release's namespace; give it one of its own, since workers may create and delete any pod there" }}
{{- end }}
# Deleting it deletes the placeholders that are left.
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $namespace }}
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ quote .Values.placeholders.priorityClassName }}
description: Holds a machine until the job's own pod takes it.
# Below a job's pods, and above the -10 under which cluster-autoscaler ignores a pod.
value: -5
preemptionPolicy: Never
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ printf "%s-preempting" .Values.placeholders.priorityClassName | quote }}
description: The same, for a job whose own pods could preempt what is below it, such as balloon pods.
value: -5
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ printf "%s-ahead" .Values.placeholders.priorityClassName | quote }}
description: Takes one named node from the placeholders of a job that is further back in line.
value: -4
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: usher
  namespace: {{ quote $namespace }}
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
  namespace: {{ quote $namespace }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: usher
subjects:
  - kind: ServiceAccount
    name: usher
    namespace: {{ .Release.Namespace | quote }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: usher-placeholders
  namespace: {{ quote $namespace }}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
{{- end }}
{{- end }}
