# Fails twice, and so has its other task killed twice.
apiVersion: substorm/v1
kind: Framework
metadata: {name: failing}
spec:
  retryPolicy: {fancyRetryPolicy: true, maxRetryCount: 1, minDelaySeconds: 0.2, maxDelaySeconds: 0.2}
  taskRoles:
  - name: fails
    task:
      resources: {cpu: 0.1, memory: 128Mi, disk: 64Mi}
      command: echo broken >&2; exit 3
  - name: stays
    task:
      resources: {cpu: 0.1, memory: 128Mi, disk: 64Mi}
      command: sleep 3600
