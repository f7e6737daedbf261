# The workers without NATS. Apply deploy/ or an overlay, not this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: usher-system
resources:
  - ../crds
  - namespace.yaml
  - rbac.yaml
  - workers.yaml
images:
  # No image is published. Build one, and name it here.
  - name: kueue-usher
    newName: registry.example.com/kueue-usher
    newTag: 0.1.0
