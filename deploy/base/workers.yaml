# Written by `npm run manifests` from deploy/chart/templates/workers.yaml.
# Probes and `kubectl port-forward` come from the node, which no policy stops.
# Egress stays open, since the API server's address differs from cluster to cluster.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: usher
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: usher }
  policyTypes: [Ingress]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: usher
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: usher }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: usher
  labels:
    app.kubernetes.io/name: usher
spec:
  replicas: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: usher
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels:
        app.kubernetes.io/name: usher
    spec:
      serviceAccountName: usher
      # A Service's variables would land among the USHER_* settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: usher }
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: usher }
      containers:
        - name: usher
          image: "kueue-usher:0.2.0"
          imagePullPolicy: IfNotPresent
          # Both IPv4 and IPv6.
          args: [run, '--http=[::]:8080']
          # Settings go here and not in args, so that `kubectl exec ... usher doctor` has them too.
          env:
            - name: USHER_WORKER_ID
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: USHER_LIFECYCLE
              value: self
            - name: USHER_CONTROLLER_NAME
              value: "kueue-usher/provisioning-request"
            # Three quarters of the memory limit.
            - name: NODE_OPTIONS
              value: --max-old-space-size=1536
            - name: USHER_PLACEHOLDER_NAMESPACE
              value: "usher-placeholders"
            - name: USHER_PLACEHOLDER_PRIORITY_CLASS
              value: "usher-placeholder"
          ports:
            - { name: http, containerPort: 8080 }
          # On a starved node a start can outlast the liveness probe, and a restart only begins it again.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          # Patient, since peers take over from a stuck worker long before a restart could help.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # Measured: see docs/performance.md. No CPU limit, since a throttled worker misses heartbeats.
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
