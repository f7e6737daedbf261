# A Workload for the cluster of `usher demo`. On a real cluster, Kueue makes one from each job.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: example
  namespace: default
spec:
  queueName: default
  podSets:
    - name: workers
      count: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: trainer
              resources:
                limits: { nvidia.com/gpu: 8 }
