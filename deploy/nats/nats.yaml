# Written by `npm run manifests` from deploy/chart/templates/nats.yaml.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: usher-nats
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: usher-nats }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: usher }
      ports: [{ port: 4222 }]
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: usher-nats }
      ports: [{ port: 6222 }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: usher-nats
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: usher-nats }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: usher-nats
data:
  nats.conf: |
    # The variables come from the StatefulSet. NATS takes 0.0.0.0 to mean both IPv4 and IPv6.
    server_name: $POD_NAME
    listen: "0.0.0.0:4222"
    http: "0.0.0.0:8222"

    authorization {
      user: usher
      password: $QUOTED_PASSWORD
    }

    # Holds only the history of transitions.
    jetstream {
      store_dir: "/data"
      max_memory_store: 64MB
      max_file_store: 1024MB
    }

    # The address is here because the flag --cluster would drop this block's authorization.
    cluster {
      name: usher
      listen: "0.0.0.0:6222"
      no_advertise: true
      routes: $ROUTES
      authorization {
        user: route
        password: $QUOTED_PASSWORD
      }
    }
---
apiVersion: v1
kind: Service
metadata:
  name: usher-nats
spec:
  clusterIP: None
  # The nodes must find each other before any is ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: usher-nats
  ports:
    - { name: client, port: 4222 }
    - { name: route, port: 6222 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: usher-nats
  labels:
    app.kubernetes.io/name: usher-nats
spec:
  serviceName: usher-nats
  # ROUTES and the workers' USHER_NATS name each node.
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: usher-nats
  template:
    metadata:
      labels:
        app.kubernetes.io/name: usher-nats
      annotations:
        # Restarts the pods when their configuration changes.
        kueue-usher.dev/config-digest: "f85bf87ea0f28d4d2639b84c58fe5aadefaff48850c4a0a24850234f6a9234ec"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: usher-nats }
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: usher-nats }
      containers:
        - name: nats
          image: "nats:2.14"
          args: [--config=/etc/nats/nats.conf]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: PASSWORD
              valueFrom:
                secretKeyRef: { name: "usher-nats", key: password }
            # nats-server parses a variable as configuration, and takes a bare 12e4... for a broken number.
            - name: QUOTED_PASSWORD
              value: "'$(PASSWORD)'"
            - name: ROUTES
              value: >-
                ['nats://route:$(PASSWORD)@usher-nats-0.usher-nats:6222',
                'nats://route:$(PASSWORD)@usher-nats-1.usher-nats:6222',
                'nats://route:$(PASSWORD)@usher-nats-2.usher-nats:6222']
          ports:
            - { name: client, containerPort: 4222 }
            - { name: route, containerPort: 6222 }
            - { name: monitor, containerPort: 8222 }
          # A rolling restart must not take the next pod before this one has its copy of the history.
          startupProbe:
            httpGet: { path: /healthz, port: monitor }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          # Heartbeats need no JetStream leader, so once it has started neither probe waits for one.
          readinessProbe:
            httpGet: { path: '/healthz?js-enabled-only=true', port: monitor }
          livenessProbe:
            httpGet: { path: '/healthz?js-enabled-only=true', port: monitor }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 20m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/nats, readOnly: true }
            - { name: data, mountPath: /data }
      volumes:
        - name: config
          configMap: { name: usher-nats }
        - name: data
          emptyDir: { sizeLimit: 2048Mi }
