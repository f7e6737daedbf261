# The workers without NATS. Apply deploy/ or an overlay, not this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: usher-system
resources:
  - ../crds
  - namespace.yaml
  - rbac.yaml
  - viewer-roles.yaml
  - workers.yaml
images:
  # No image is published. Build one, and give its newName here or in an overlay of yours.
  - name: kueue-usher
    newTag: 0.2.0
