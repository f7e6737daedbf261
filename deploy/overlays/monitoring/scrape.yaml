apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: usher
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: usher }
  # Makes job="usher", which the alerts select.
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - { port: http, path: /metrics, interval: 30s }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: usher-metrics
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: usher }
  policyTypes: [Ingress]
  ingress:
    - from:
        # The namespace in which Prometheus runs.
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
      ports: [{ port: 8080 }]
