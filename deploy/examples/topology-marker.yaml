# Kueue waits for nodes before it places pods on a topology only if the queue has a check of its built-in controller.
# List this one beside usher's. No pod uses its resource, so it turns Ready at once and requests nothing.
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: topology-marker
spec:
  controllerName: kueue.x-k8s.io/provisioning-request
  parameters:
    apiGroup: kueue.x-k8s.io
    kind: ProvisioningRequestConfig
    name: topology-marker
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata:
  name: topology-marker
spec:
  provisioningClassName: check-capacity.autoscaling.x-k8s.io
  managedResources: [kueue-usher.dev/unused]
