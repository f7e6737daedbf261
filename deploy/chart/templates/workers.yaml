{{- $nats := .Values.nats }}
{{- $tlsSecret := and (eq $nats.mode "bundled") $nats.bundled.tlsSecret }}
{{- $image := .Values.image }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: usher
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: usher
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/name: usher
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels:
        {{- merge (dict "app.kubernetes.io/name" "usher") .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: usher
      # A Service's variables would land among the USHER_* settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      {{- include "usher.scheduling" (dict "name" "usher" "values" .Values "root" .) | trim | nindent 6 }}
      containers:
        - name: usher
          {{- if $image.digest }}
          image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
          {{- else }}
          image: {{ printf "%s:%s" $image.repository ($image.tag | default .Chart.AppVersion) | quote }}
          {{- end }}
          imagePullPolicy: {{ $image.pullPolicy }}
          # Both IPv4 and IPv6.
          args: [run, '--http=[::]:8080']
          # Settings go here and not in args, so that `kubectl exec ... usher doctor` has them too.
          env:
            - name: USHER_WORKER_ID
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: USHER_LIFECYCLE
              value: {{ .Values.lifecycle }}
            - name: USHER_CONTROLLER_NAME
              value: {{ quote .Values.controllerName }}
            # Three quarters of the memory limit.
            - name: NODE_OPTIONS
              value: --max-old-space-size={{ int .Values.heapMiB }}
            {{- $optional := dict "USHER_SHARDS" (int .Values.shards) "USHER_HISTORY_RETENTION" (.Values.history).retention "USHER_HISTORY_SIZE" (int (.Values.history).sizeMiB) }}
            {{- with .Values.placeholders }}
            {{- $_ := set $optional "USHER_PLACEHOLDER_NAMESPACE" .namespace }}
            {{- $_ := set $optional "USHER_PLACEHOLDER_PRIORITY_CLASS" .priorityClassName }}
            {{- $_ := set $optional "USHER_PLACEHOLDER_IMAGE" .image }}
            {{- $_ := set $optional "USHER_PLACEHOLDER_SAFE_TO_EVICT_ANNOTATION" (ternary "off" "" (eq (toString .safeToEvictAnnotation) "false")) }}
            {{- end }}
            {{- range $name, $value := $optional }}
            {{- if $value }}
            - name: {{ $name }}
              value: {{ quote $value }}
            {{- end }}
            {{- end }}
            {{- if eq $nats.mode "bundled" }}
            - name: USHER_NATS
              value: usher-nats-0.usher-nats:4222,usher-nats-1.usher-nats:4222,usher-nats-2.usher-nats:4222
            - name: USHER_NATS_USER
              value: usher
            # Optional, so that workers admit while the Secret is missing and NATS cannot start.
            - name: USHER_NATS_PASSWORD
              valueFrom:
                secretKeyRef: { name: {{ quote $nats.bundled.passwordSecret }}, key: password, optional: true }
            {{- end }}
            {{- if $tlsSecret }}
            - name: USHER_NATS_CA
              value: /etc/usher-nats/ca.crt
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- if eq $nats.mode "existing" }}
          envFrom:
            - secretRef: { name: {{ quote $nats.existing.settingsSecret }} }
          {{- end }}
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
            {{- toYaml .Values.resources | nindent 12 }}
          {{- include "usher.containerSecurity" . | nindent 10 }}
      {{- if or $tlsSecret (eq $nats.mode "existing") }}
          volumeMounts:
            - { name: nats-files, mountPath: /etc/usher-nats, readOnly: true }
      volumes:
        - name: nats-files
          {{- if $tlsSecret }}
          # Only the CA, so that workers never hold the servers' key.
          secret: { secretName: {{ quote $tlsSecret }}, items: [{ key: ca.crt, path: ca.crt }] }
          {{- else }}
          secret: { secretName: {{ quote $nats.existing.filesSecret }}, optional: true }
          {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: usher
  namespace: {{ .Release.Namespace | quote }}
spec:
  {{- include "usher.disruptionBudget" "usher" | nindent 2 }}
{{- if .Values.networkPolicy.enabled }}
---
# Probes and `kubectl port-forward` come from the node, which no policy stops.
# Egress stays open, since the API server's address differs from cluster to cluster.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: usher
  namespace: {{ .Release.Namespace | quote }}
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: usher }
  policyTypes: [Ingress]
{{- end }}
