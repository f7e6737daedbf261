image:
  # No image is published. Build one, and name it here.
  repository: kueue-usher
  # The default is the chart's appVersion. A digest, such as sha256:..., takes the tag's place.
  tag: ''
  digest: ''
  pullPolicy: IfNotPresent
# For the workers and the bundled NATS, as in a pod: [{ name: my-registry }].
imagePullSecrets: []

# With `nats.mode: none`, one is enough.
replicas: 3

# Every worker must have the same three. See "Change a setting" in docs/install.md.
lifecycle: self
controllerName: kueue-usher/provisioning-request
shards: null

# More variables for the workers, as in a container. Every flag of `usher run` has one.
env: []

# No CPU limit, since a throttled worker misses heartbeats. See docs/performance.md.
resources:
  requests: { cpu: 100m, memory: 256Mi }
  limits: { memory: 2Gi }
# Keep it at three quarters of the memory limit.
heapMiB: 1536

priorityClassName: ''
nodeSelector: {}
tolerations: []
affinity: {}
# With none, pods are spread over nodes and zones where that is possible.
topologySpreadConstraints: []
podAnnotations: {}
podLabels: {}

nats:
  # bundled, existing or none. With none there is no history, and failover is slower.
  mode: bundled
  bundled:
    image: nats:2.14
    # You create this Secret. Its key `password` holds letters and digits.
    passwordSecret: usher-nats
    # Turns TLS on. A Secret with tls.crt, tls.key and ca.crt, as cert-manager writes it.
    # The certificate must name usher-nats-0.usher-nats, -1 and -2, and serve for server and client authentication.
    tlsSecret: ''
    # Without it, history is lost when all three pods are replaced at once.
    persistence:
      enabled: false
      size: 2Gi
      storageClassName: ''
    # The most that JetStream may store. Keep it above history.sizeMiB, and below the volume's size.
    maxStoreMiB: 1024
    resources:
      requests: { cpu: 20m, memory: 64Mi }
      limits: { memory: 512Mi }
    priorityClassName: ''
    nodeSelector: {}
    tolerations: []
    affinity: {}
    topologySpreadConstraints: []
  existing:
    # Each key of this Secret is a USHER_NATS* variable.
    settingsSecret: usher-nats-client
    # The files of this Secret, if it exists, appear in /etc/usher-nats.
    filesSecret: usher-nats-files

# How long and how much history NATS keeps. With null, the worker's defaults apply.
history:
  retention: null
  sizeMiB: null

# For plan steps with `provider: Placeholders` or `readyWhen: Placed`.
placeholders:
  enabled: true
  # The chart creates it, and deletes it with all that is in it. It must not exist yet.
  namespace: usher-placeholders
  # With null, the worker's default applies.
  image: null
  # Two more are made, with `-preempting` and `-ahead` after this name.
  priorityClassName: usher-placeholder
  # GKE Autopilot forbids `safe-to-evict: "false"` on spot nodes.
  safeToEvictAnnotation: true

# For the Prometheus Operator, and for Grafana's dashboard sidecar.
monitoring:
  enabled: false
  # Where Prometheus runs. The NetworkPolicy lets that namespace scrape.
  prometheusNamespace: monitoring
  # For the PodMonitor and the PrometheusRule, if your Prometheus selects by label.
  labels: {}
  dashboardLabels: { grafana_dashboard: '1' }

networkPolicy:
  enabled: true

# These groups may read checks, configs, flavors, queues and plans, so that `usher explain` tells them more.
settingsViewers: []

# ProvisioningPlans and ProvisioningRequestConfigs, as `name: spec`.
plans: {}
configs: {}
# AdmissionChecks, as `name: { plan: NAME }` or `name: { config: NAME }`.
checks: {}
