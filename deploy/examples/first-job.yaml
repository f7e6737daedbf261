# A gang of two pods with a GPU each, for the queue of first-queue.yaml.
apiVersion: batch/v1
kind: Job
metadata:
  name: first
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: autoscaled
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [echo, admitted]
          resources:
            requests: { cpu: 100m, memory: 32Mi }
            limits: { nvidia.com/gpu: 1 }
