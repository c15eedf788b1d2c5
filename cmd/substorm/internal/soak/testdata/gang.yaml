# Passes a barrier, downloads a file from the controller, and reports metrics.
apiVersion: substorm/v1
kind: Framework
metadata: {name: gang}
spec:
  queue: root.urgent
  barrier: {}
  restartScope: Gang
  retryPolicy: {fancyRetryPolicy: true, minDelaySeconds: 0.2, maxDelaySeconds: 0.2}
  runPolicy: {ttlSecondsAfterFinished: 1}
  metrics: {}
  taskRoles:
  - name: succeeds
    taskNumber: 3
    task:
      resources: {cpu: 0.1, memory: 128Mi, disk: 64Mi}
      ports: [rpc]
      files: [payload]
      command: test -s payload && for i in {1..200}; do echo "loss=$i"; done && sleep 1
