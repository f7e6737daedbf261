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
