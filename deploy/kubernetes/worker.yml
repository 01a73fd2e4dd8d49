# One agent's workers, scaled on its lag by KEDA. Replace the image, the app, the agent and Prometheus's address.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: writer
spec:
  selector:
    matchLabels: {app: writer}
  template:
    metadata:
      labels: {app: writer}
    spec:
      # Longer than WAYLINE_GRACE_SECONDS, so that a worker can hand back what it has not finished.
      terminationGracePeriodSeconds: 60
      containers:
        - name: worker
          image: your-image
          command: [wayline, worker, "your_app:app", --agents, writer, --metrics-host, 0.0.0.0, --metrics-port, "9464"]
          envFrom:
            - secretRef: {name: wayline-settings}
          ports:
            - {name: metrics, containerPort: 9464}
          resources:
            requests: {cpu: "1", memory: 512Mi}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 12
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: writer
spec:
  scaleTargetRef: {name: writer}
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus:9090
        # Lag alone falls to nothing once there are enough workers, which would take them away again.
        query: >-
          sum(max by (topic, partition) (agent_consumer_lag{agent="writer"}))
          + (sum(wayline_steps_running{agent="writer"}) or vector(0))
        # Steps for each worker: somewhat less than the agent's concurrency.
        threshold: "80"
        # With no reading, keep the workers that there are.
        ignoreNullValues: "false"
