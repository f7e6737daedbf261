# helm install usher deploy/chart -n usher-system --create-namespace -f deploy/examples/helm/values.yaml
image:
  repository: registry.example.com/kueue-usher
replicas: 2

configs:
  atomic:
    provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
plans:
  gpus:
    maxInFlight: 10
    steps:
      - { name: spot, provider: Placeholders, nodeSelector: { pool: spot }, timeout: 10m }
      - { name: on-demand, config: atomic }
# List a check in a ClusterQueue's spec.admissionChecksStrategy to use it.
checks:
  gpus: { plan: gpus }
  atomic: { config: atomic }
