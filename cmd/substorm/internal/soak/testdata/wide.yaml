# Takes two Aurora jobs, and most of the queues' room.
apiVersion: substorm/v1
kind: Framework
metadata: {name: wide}
spec:
  runPolicy: {ttlSecondsAfterFinished: 1}
  taskRoles:
  - name: succeeds
    taskNumber: 120
    task:
      retryPolicy: {fancyRetryPolicy: true, minDelaySeconds: 0.2, maxDelaySeconds: 0.2}
      resources: {cpu: 0.01, memory: 128Mi, disk: 64Mi}
      command: "true"
