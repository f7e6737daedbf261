apiVersion: v1
kind: Namespace
metadata:
  name: usher-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# Probes and `kubectl port-forward` come from the node, which no policy stops.
# Egress stays open, since the API server's address differs from cluster to cluster.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-ingress
spec:
  podSelector: {}
  policyTypes: [Ingress]
