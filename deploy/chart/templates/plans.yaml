{{- /*
Helm refuses a whole release if the cluster lacks one of its kinds, and this release brings the kind of its plans.
So on a first install the plans are hooks, marked so that the next upgrade adopts them.
Helm 3 adopts an object without changing it, so a hook makes such a plan again when its values first change.
Lookups are empty under `helm template`, whose output therefore never has a hook.
*/}}
{{- $api := "kueue-usher.dev/v1alpha1" }}
{{- $hasKind := .Capabilities.APIVersions.Has $api }}
{{- $isHelm3 := hasPrefix "v3." .Capabilities.HelmVersion.Version }}
{{- range $name, $spec := .Values.plans }}
{{- include "usher.refuseEmpty" (dict "path" (printf "plans.%s.steps" $name) "value" $spec.steps) }}
{{- $digest := toJson $spec | sha256sum }}
{{- $isFirst := and (not $hasKind) (lookup "v1" "Namespace" "" "kube-system") }}
{{- $isStale := false }}
{{- if and $hasKind $isHelm3 }}
{{- $live := lookup $api "ProvisioningPlan" "" $name }}
{{- $isStale = ne $digest (dig "metadata" "annotations" "kueue-usher.dev/first-values" $digest $live) }}
{{- end }}
{{- if not $isFirst }}
---
apiVersion: {{ $api }}
kind: ProvisioningPlan
metadata:
  name: {{ quote $name }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- if or $isFirst $isStale }}
---
apiVersion: {{ $api }}
kind: ProvisioningPlan
metadata:
  name: {{ quote $name }}
  labels:
    app.kubernetes.io/managed-by: Helm
  annotations:
    helm.sh/hook: post-install,post-upgrade
    meta.helm.sh/release-name: {{ quote $.Release.Name }}
    meta.helm.sh/release-namespace: {{ quote $.Release.Namespace }}
    {{- if $isFirst }}
    kueue-usher.dev/first-values: {{ quote $digest }}
    {{- end }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
