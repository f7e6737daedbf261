# Three workers and a three-node NATS. It needs an image and a Secret: see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: usher-system
resources: [base]
components: [nats]
