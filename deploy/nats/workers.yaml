apiVersion: apps/v1
kind: Deployment
metadata:
  name: usher
spec:
  template:
    spec:
      containers:
        - name: usher
          env:
            - name: USHER_NATS
              value: usher-nats-0.usher-nats:4222,usher-nats-1.usher-nats:4222,usher-nats-2.usher-nats:4222
            - name: USHER_NATS_USER
              value: usher
            # Optional, so that workers admit while the Secret is missing and NATS cannot start.
            - name: USHER_NATS_PASSWORD
              valueFrom:
                secretKeyRef: { name: usher-nats, key: password, optional: true }
