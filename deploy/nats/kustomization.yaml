# A three-node NATS, and the workers' settings for it. The password is in the Secret usher-nats, which you create.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [nats.yaml]
patches:
  - path: workers.yaml
