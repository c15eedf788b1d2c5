# Runs until it is stopped.
apiVersion: substorm/v1
kind: Framework
metadata: {name: service}
spec:
  taskRoles:
  - name: stays
    taskNumber: 2
    task:
      retryPolicy: {maxRetryCount: -2, minDelaySeconds: 0.2, maxDelaySeconds: 0.2}
      resources: {cpu: 0.1, memory: 128Mi, disk: 64Mi}
      ports: [web]
      command: sleep 3600 & wait
