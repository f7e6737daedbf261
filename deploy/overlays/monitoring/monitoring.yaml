# Written by `npm run manifests` from deploy/chart/templates/monitoring.yaml.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: usher-metrics
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: usher }
  policyTypes: [Ingress]
  ingress:
    - from:
        # The namespace in which Prometheus runs.
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: "monitoring" }
      ports: [{ port: 8080 }]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: usher-dashboard
  labels:
    grafana_dashboard: "1"
data:
  usher.json: |
    {
      "uid": "kueue-usher",
      "title": "usher",
      "tags": ["kueue"],
      "schemaVersion": 39,
      "time": { "from": "now-6h", "to": "now" },
      "refresh": "30s",
      "graphTooltip": 1,
      "templating": {
        "list": [{ "name": "datasource", "label": "Prometheus", "type": "datasource", "query": "prometheus" }]
      },
      "panels": [
        {
          "id": 1,
          "type": "stat",
          "title": "Jobs waiting",
          "description": "Jobs that wait for quota, machines, a turn or the end of a backoff.",
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "gridPos": { "x": 0, "y": 0, "w": 6, "h": 4 },
          "targets": [
            {
              "refId": "A",
              "expr": "sum(usher_waiting_workloads{job=\"usher\"})",
              "instant": true
            }
          ],
          "fieldConfig": {
            "defaults": {
              "unit": "short",
              "min": 0,
              "decimals": 0,
              "thresholds": { "mode": "absolute", "steps": [{ "color": "text", "value": null }] }
            }
          }
        },
        {
          "id": 2,
          "type": "stat",
          "title": "Longest wait",
          "description": "The longest that a job has now held quota without machines.",
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "gridPos": { "x": 6, "y": 0, "w": 6, "h": 4 },
          "targets": [
            { "refId": "A", "expr": "max(usher_oldest_waiting_workload_age_seconds{job=\"usher\"})", "instant": true }
          ],
          "fieldConfig": {
            "defaults": {
              "unit": "s",
              "min": 0,
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  { "color": "text", "value": null },
                  { "color": "orange", "value": 3600 }
                ]
              }
            }
          }
        },
        {
          "id": 3,
          "type": "stat",
          "title": "Admitted, pods not ready",
          "description": "Jobs that were admitted, and whose pods are not all ready.",
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "gridPos": { "x": 12, "y": 0, "w": 6, "h": 4 },
          "targets": [{ "refId": "A", "expr": "sum(usher_admitted_without_pods_ready{job=\"usher\"})", "instant": true }],
          "fieldConfig": {
            "defaults": {
              "unit": "short",
              "min": 0,
              "decimals": 0,
              "thresholds": { "mode": "absolute", "steps": [{ "color": "text", "value": null }] }
            }
          }
        },
        {
          "id": 4,
          "type": "stat",
          "title": "Longest since admission",
          "description": "The longest that one of those jobs has been admitted.",
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "gridPos": { "x": 18, "y": 0, "w": 6, "h": 4 },
          "targets": [
            {
              "refId": "A",
              "expr": "max(usher_oldest_admitted_without_pods_ready_age_seconds{job=\"usher\"})",
              "instant": true
            }
          ],
          "fieldConfig": {
            "defaults": {
              "unit": "s",
              "min": 0,
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  { "color": "text", "value": null },
                  { "color": "orange", "value": 900 }
                ]
              }
            }
          }
        },
        {
          "id": 5,
          "type": "timeseries",
          "title": "Jobs waiting, by state",
          "description": "Run `usher list -A` to see the jobs.",
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "gridPos": { "x": 0, "y": 4, "w": 12, "h": 8 },
          "targets": [
            { "refId": "A", "expr": "sum by (state) (usher_waiting_workloads{job=\"usher\"})", "legendFormat": "{{state}}" }
          ],
          "fieldConfig": {
            "defaults": {
              "unit": "short",
              "min": 0,
              "decimals": 0,
              "custom": { "fillOpacity": 40, "lineInterpolation": "stepAfter", "stacking": { "mode": "normal" } }
            }
          }
        },
        {
          "id": 6,
          "type": "timeseries",
          "title": "Jobs waiting, by queue",
          "description": "By ClusterQueue.",
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "gridPos": { "x": 12, "y": 4, "w": 12, "h": 8 },
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (cluster_queue) (usher_waiting_workloads{job=\"usher\"})",
              "legendFormat": "{{cluster_queue}}"
            }
          ],
          "fieldConfig": {
            "defaults": {
              "unit": "short",
              "min": 0,
              "decimals": 0,
              "custom": { "fillOpacity": 40, "lineInterpolation": "stepAfter", "stacking": { "mode": "normal" } }
            }
          }
        },
        {
          "id": 7,
          "type": "timeseries",
          "title": "Time to machines, by step",
          "description": "From the order until Ready, for steps that delivered in the hour before.",
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "gridPos": { "x": 0, "y": 12, "w": 12, "h": 8 },
          "targets": [
            {
              "refId": "A",
              "expr": "histogram_quantile(0.5, sum by (le, plan, step) ((usher_step_duration_seconds_bucket{job=\"usher\", result=\"Ready\"} unless usher_step_duration_seconds_bucket{job=\"usher\", result=\"Ready\"} offset 1h) or increase(usher_step_duration_seconds_bucket{job=\"usher\", result=\"Ready\"}[1h])))",
              "legendFormat": "{{plan}} {{step}}, median"
            },
            {
              "refId": "B",
              "expr": "histogram_quantile(0.95, sum by (le, plan, step) ((usher_step_duration_seconds_bucket{job=\"usher\", result=\"Ready\"} unless usher_step_duration_seconds_bucket{job=\"usher\", result=\"Ready\"} offset 1h) or increase(usher_step_duration_seconds_bucket{job=\"usher\", result=\"Ready\"}[1h])))",
              "legendFormat": "{{plan}} {{step}}, 95th percentile"
            }
          ],
          "fieldConfig": { "defaults": { "unit": "s", "min": 0 } }
        },
        {
          "id": 8,
          "type": "timeseries",
          "title": "Outcomes in an hour, by reason",
          "description": "Orders that ended in the hour before. A series that is newer than that counts in full.",
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "gridPos": { "x": 12, "y": 12, "w": 12, "h": 8 },
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (result, reason) ((usher_outcomes_total{job=\"usher\"} unless usher_outcomes_total{job=\"usher\"} offset 1h) or increase(usher_outcomes_total{job=\"usher\"}[1h]))",
              "legendFormat": "{{result}} {{reason}}"
            }
          ],
          "fieldConfig": {
            "defaults": {
              "unit": "short",
              "min": 0,
              "decimals": 0,
              "custom": { "fillOpacity": 40, "lineInterpolation": "stepAfter", "stacking": { "mode": "normal" } }
            }
          }
        },
        {
          "id": 9,
          "type": "timeseries",
          "title": "Accelerators held idle",
          "description": "\"quota\" is reserved for jobs that wait. \"placed\" is on machines that placeholders hold.",
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "gridPos": { "x": 0, "y": 20, "w": 12, "h": 8 },
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (resource, kind) (usher_idle_accelerators{job=\"usher\"})",
              "legendFormat": "{{resource}} {{kind}}"
            }
          ],
          "fieldConfig": { "defaults": { "unit": "short", "min": 0, "decimals": 0 } }
        },
        {
          "id": 10,
          "type": "timeseries",
          "title": "Workers, by state",
          "description": "A blind worker cannot reach NATS.",
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "gridPos": { "x": 12, "y": 20, "w": 6, "h": 8 },
          "targets": [
            { "refId": "A", "expr": "sum by (state) (usher_worker_state{job=\"usher\"})", "legendFormat": "{{state}}" }
          ],
          "fieldConfig": {
            "defaults": {
              "unit": "short",
              "min": 0,
              "decimals": 0,
              "custom": { "fillOpacity": 40, "lineInterpolation": "stepAfter", "stacking": { "mode": "normal" } }
            }
          }
        },
        {
          "id": 11,
          "type": "timeseries",
          "title": "Shards, by worker",
          "description": "They add up to the number of shards, except during a handover.",
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "gridPos": { "x": 18, "y": 20, "w": 6, "h": 8 },
          "targets": [
            { "refId": "A", "expr": "sum by (pod) (usher_shards_owned{job=\"usher\"})", "legendFormat": "{{pod}}" }
          ],
          "fieldConfig": {
            "defaults": {
              "unit": "short",
              "min": 0,
              "decimals": 0,
              "custom": { "fillOpacity": 40, "lineInterpolation": "stepAfter", "stacking": { "mode": "normal" } }
            }
          }
        },
        {
          "id": 12,
          "type": "timeseries",
          "title": "Accelerators running, by step",
          "description": "The area under a line is the accelerator-hours that jobs ran there.",
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "gridPos": { "x": 0, "y": 28, "w": 12, "h": 8 },
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (plan, step) (usher_running_accelerators{job=\"usher\"})",
              "legendFormat": "{{plan}}/{{step}}"
            }
          ],
          "fieldConfig": {
            "defaults": {
              "unit": "short",
              "custom": { "fillOpacity": 40, "lineInterpolation": "stepAfter", "stacking": { "mode": "normal" } }
            }
          }
        },
        {
          "id": 13,
          "type": "timeseries",
          "title": "Cost an hour, by queue and namespace",
          "description": "What running jobs cost at their steps’ prices.",
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "gridPos": { "x": 12, "y": 28, "w": 12, "h": 8 },
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (cluster_queue, job_namespace) (usher_cost_per_hour{job=\"usher\",kind=\"run\"})",
              "legendFormat": "{{cluster_queue}} in {{job_namespace}}"
            }
          ],
          "fieldConfig": {
            "defaults": {
              "unit": "short",
              "custom": { "fillOpacity": 40, "lineInterpolation": "stepAfter", "stacking": { "mode": "normal" } }
            }
          }
        },
        {
          "id": 14,
          "type": "timeseries",
          "title": "Cost of falling back an hour, by queue",
          "description": "What running jobs cost beyond the price of their plan’s first step.",
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "gridPos": { "x": 0, "y": 36, "w": 12, "h": 8 },
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (cluster_queue) (usher_cost_per_hour{job=\"usher\",kind=\"fallback\"})",
              "legendFormat": "{{cluster_queue}}"
            }
          ],
          "fieldConfig": {
            "defaults": {
              "unit": "short",
              "custom": { "fillOpacity": 40, "lineInterpolation": "stepAfter", "stacking": { "mode": "normal" } }
            }
          }
        },
        {
          "id": 15,
          "type": "timeseries",
          "title": "Cost of idle machines an hour, by queue",
          "description": "Machines that are held for a job that has not started.",
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "gridPos": { "x": 12, "y": 36, "w": 12, "h": 8 },
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (cluster_queue) (usher_cost_per_hour{job=\"usher\",kind=\"idle\"})",
              "legendFormat": "{{cluster_queue}}"
            }
          ],
          "fieldConfig": {
            "defaults": {
              "unit": "short",
              "custom": { "fillOpacity": 40, "lineInterpolation": "stepAfter", "stacking": { "mode": "normal" } }
            }
          }
        }
      ]
    }
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: usher
  labels:
    app.kubernetes.io/name: usher
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: usher }
  # Makes job="usher", which the alerts and the dashboard select.
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - { port: http, path: /metrics, interval: 30s }
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: usher
  labels:
    app.kubernetes.io/name: usher
spec:
  groups:
    - name: usher
      rules:
        - alert: UsherWorkloadWaitingTooLong
          expr: max(usher_oldest_waiting_workload_age_seconds{job="usher"}) > 3600
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: A Workload has held quota for {{ $value | humanizeDuration }} without machines.
            description: Find it with `usher list -A`, and run `usher explain` on it. A plan's timeout ends such waits.
        - alert: UsherAdmittedWithoutNodes
          expr: max(usher_oldest_admitted_without_pods_ready_age_seconds{job="usher"}) > 900
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: A job was admitted {{ $value | humanizeDuration }} ago, and its pods are still not ready.
            description: Its machines may never have come. Run `usher explain` on it. A step that is Ready when Placed waits for nodes before it admits.
        - alert: UsherWatchStale
          expr: usher_watch_healthy{job="usher"} == 0 or usher_watch_silence_seconds{job="usher"} > 120
          for: 5m
          labels: { severity: critical }
          annotations:
            summary: Worker {{ $labels.pod }} cannot watch {{ $labels.resource }}.
            description: Healthy peers take its shards; with none, admissions have stopped. Its log has the cause.
        - alert: UsherWorkerBlind
          expr: usher_worker_state{job="usher", state="blind"} == 1
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: Worker {{ $labels.pod }} cannot reach NATS.
            description: It still admits, but failover is slower and no history is kept. Run `usher doctor` in its pod.
        - alert: UsherFault
          expr: usher_faults{job="usher"} > 0
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: Worker {{ $labels.pod }} has a lasting fault in {{ $labels.topic }}.
            description: Its log has the cause, under the message "fault". Run `usher doctor` in its pod.
        # The others say nothing when there is no worker to report them.
        - alert: UsherDown
          expr: absent(up{job="usher"} == 1)
          for: 5m
          labels: { severity: critical }
          annotations:
            summary: No usher worker can be scraped.
            description: If none is running, no Workload behind its checks is admitted, and no backoff ends.
