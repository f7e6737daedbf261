# One worker and no NATS: no Secret to create, no failover and no history.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
replicas:
  - { name: usher, count: 1 }
