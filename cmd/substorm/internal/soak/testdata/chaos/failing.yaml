apiVersion: substorm/v1
kind: Framework
metadata: {name: failing}
spec:
  retryPolicy: {maxRetryCount: 1, minDelaySeconds: 0.2, maxDelaySeconds: 0.2}
  taskRoles:
  - name: fails
    task:
      resources: {cpu: 0.1, memory: 128Mi, disk: 64Mi}
      command: . "$SITE/task.sh"; sleep 1; exit 3
