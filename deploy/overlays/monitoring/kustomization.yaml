# For the Prometheus Operator. Apply it beside deploy/ or either of the other overlays.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: usher-system
resources: [monitoring.yaml]
