# Lives through the whole soak. Its second task role is retried without end.
apiVersion: substorm/v1
kind: Framework
metadata: {name: resident}
spec:
  queue: root.urgent
  taskRoles:
  - name: stays
    task:
      retryPolicy: {maxRetryCount: -2, minDelaySeconds: 0.2, maxDelaySeconds: 0.2}
      resources: {cpu: 0.1, memory: 128Mi, disk: 64Mi}
      command: sleep 86400
  - name: fails
    task:
      retryPolicy: {maxRetryCount: -2, minDelaySeconds: 1, maxDelaySeconds: 1}
      resources: {cpu: 0.1, memory: 128Mi, disk: 64Mi}
      command: exit 3
