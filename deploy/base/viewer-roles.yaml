# Written by `npm run manifests` from deploy/chart/templates/viewer-roles.yaml.
# Whoever has view, edit or admin in a namespace can run `usher explain` and `usher list` there.
# usher's PodTemplates repeat the pod specs that those roles already show in jobs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-viewer
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, localqueues]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [get, list, watch]
  - apiGroups: ['']
    resources: [podtemplates]
    verbs: [get, list, watch]
---
# With this too, they see each plan's steps and deadlines. It needs a ClusterRoleBinding, and shows no pod spec.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-settings-viewer
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, provisioningrequestconfigs, resourceflavors, clusterqueues]
    verbs: [get, list, watch]
  - apiGroups: [kueue-usher.dev]
    resources: [provisioningplans]
    verbs: [get, list, watch]
