# Three workers on a NATS of yours. Each key of the Secret usher-nats-client is a USHER_NATS* variable.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: usher
      spec:
        template:
          spec:
            containers:
              - name: usher
                envFrom:
                  - secretRef: { name: usher-nats-client }
                volumeMounts:
                  - { name: nats-files, mountPath: /etc/usher-nats, readOnly: true }
            volumes:
              # For a credentials file or certificates, which the variables then name.
              - name: nats-files
                secret: { secretName: usher-nats-files, optional: true }
