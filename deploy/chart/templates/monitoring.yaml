{{- if .Values.monitoring.enabled }}
{{- $labels := merge (dict "app.kubernetes.io/name" "usher") .Values.monitoring.labels }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: usher
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: usher }
  # Makes job="usher", which the alerts and the dashboard select.
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - { port: http, path: /metrics, interval: 30s }
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: usher
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: usher-metrics
  namespace: {{ .Release.Namespace | quote }}
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: usher }
  policyTypes: [Ingress]
  ingress:
    - from:
        # The namespace in which Prometheus runs.
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: {{ quote .Values.monitoring.prometheusNamespace }} }
      ports: [{ port: 8080 }]
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: usher-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml .Values.monitoring.dashboardLabels | nindent 4 }}
data:
  usher.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
