{{/* Where a pod may run. Takes `name`, `values` (the part with the scheduling fields) and `root`. */}}
{{- define "usher.scheduling" -}}
{{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
{{- with get $.values $field }}
{{ toYaml (dict $field .) }}
{{- end }}
{{- end }}
{{- if not .values.topologySpreadConstraints }}
topologySpreadConstraints:
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: { app.kubernetes.io/name: {{ $.name }} }
  {{- end }}
{{- end }}
{{- with .root.Values.imagePullSecrets }}
{{ toYaml (dict "imagePullSecrets" .) }}
{{- end }}
{{- end }}

{{/* Takes the name of the pods. */}}
{{- define "usher.disruptionBudget" -}}
maxUnavailable: 1
unhealthyPodEvictionPolicy: AlwaysAllow
selector:
  matchLabels: { app.kubernetes.io/name: {{ . }} }
{{- end }}

{{- define "usher.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* The API server would drop a field with no value in silence. Takes `path` and `value`. */}}
{{- define "usher.refuseEmpty" -}}
{{- if kindIs "invalid" .value }}
{{- fail (printf "%s has no value; give one, and put a space after each colon" .path) }}
{{- else if or (kindIs "map" .value) (kindIs "slice" .value) }}
{{- range $key, $value := .value }}
{{- include "usher.refuseEmpty" (dict "path" (printf "%s.%v" $.path $key) "value" $value) }}
{{- end }}
{{- end }}
{{- end }}
