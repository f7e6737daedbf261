# For plan steps that use placeholders. Apply it beside deploy/ or an overlay.
# It stands apart because an overlay's `namespace:` would give both Namespaces one name.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [placeholders.yaml]
