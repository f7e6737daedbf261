{{- if eq .Values.nats.mode "bundled" }}
{{- $nats := .Values.nats.bundled }}
{{- $config := include "usher.natsConfig" $nats }}
{{- if gt (int (.Values.history).sizeMiB) (int $nats.maxStoreMiB) }}
{{- fail "history.sizeMiB is more than NATS may store; raise nats.bundled.maxStoreMiB" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: usher-nats
  namespace: {{ .Release.Namespace | quote }}
data:
  nats.conf: |
    {{- $config | nindent 4 | replace "\n    \n" "\n\n" }}
---
apiVersion: v1
kind: Service
metadata:
  name: usher-nats
  namespace: {{ .Release.Namespace | quote }}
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
  namespace: {{ .Release.Namespace | quote }}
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
        kueue-usher.dev/config-digest: {{ sha256sum $config | quote }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      {{- include "usher.scheduling" (dict "name" "usher-nats" "values" $nats "root" .) | trim | nindent 6 }}
      containers:
        - name: nats
          image: {{ quote $nats.image }}
          args: [--config=/etc/nats/nats.conf]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: PASSWORD
              valueFrom:
                secretKeyRef: { name: {{ quote $nats.passwordSecret }}, key: password }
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
            {{- toYaml $nats.resources | nindent 12 }}
          {{- include "usher.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - { name: config, mountPath: /etc/nats, readOnly: true }
            - { name: data, mountPath: /data }
            {{- if $nats.tlsSecret }}
            - { name: tls, mountPath: /etc/nats-tls, readOnly: true }
            {{- end }}
      volumes:
        - name: config
          configMap: { name: usher-nats }
        {{- with $nats.tlsSecret }}
        - name: tls
          secret: { secretName: {{ quote . }} }
        {{- end }}
  {{- if $nats.persistence.enabled }}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $nats.persistence.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ quote $nats.persistence.size }} }
  {{- else }}
        - name: data
          emptyDir: { sizeLimit: {{ mul 2 (int $nats.maxStoreMiB) }}Mi }
  {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: usher-nats
  namespace: {{ .Release.Namespace | quote }}
spec:
  {{- include "usher.disruptionBudget" "usher-nats" | nindent 2 }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: usher-nats
  namespace: {{ .Release.Namespace | quote }}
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
{{- end }}
{{- end }}
