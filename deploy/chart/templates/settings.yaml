{{- /*
Helm refuses a whole release if the cluster lacks one of its kinds, and this release brings the kind of its plans.
So on a first install the plans are hooks, marked so that the next upgrade adopts them.
The lookup is empty under `helm template`, whose output therefore never has a hook.
*/}}
{{- $kindIsNew := and .Values.plans (not (.Capabilities.APIVersions.Has "kueue-usher.dev/v1alpha1")) }}
{{- $asHooks := and $kindIsNew (lookup "v1" "Namespace" "" "kube-system") }}
{{- range $name, $spec := .Values.plans }}
---
apiVersion: kueue-usher.dev/v1alpha1
kind: ProvisioningPlan
metadata:
  name: {{ quote $name }}
  {{- if $asHooks }}
  labels:
    app.kubernetes.io/managed-by: Helm
  annotations:
    helm.sh/hook: post-install,post-upgrade
    meta.helm.sh/release-name: {{ quote $.Release.Name }}
    meta.helm.sh/release-namespace: {{ quote $.Release.Namespace }}
  {{- end }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- range $name, $spec := .Values.configs }}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata:
  name: {{ quote $name }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- range $name, $check := .Values.checks }}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: {{ quote $name }}
spec:
  controllerName: {{ quote $.Values.controllerName }}
  parameters:
    {{- if $check.plan }}
    apiGroup: kueue-usher.dev
    kind: ProvisioningPlan
    {{- else }}
    apiGroup: kueue.x-k8s.io
    kind: ProvisioningRequestConfig
    {{- end }}
    name: {{ $check.plan | default $check.config | quote }}
{{- end }}
