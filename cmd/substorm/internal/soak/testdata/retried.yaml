# Succeeds after retries, and expires. Each run leaves a child behind for the executor to end.
apiVersion: substorm/v1
kind: Framework
metadata: {name: retried}
spec:
  runPolicy: {ttlSecondsAfterFinished: 1}
  taskRoles:
  - name: flaky
    taskNumber: 2
    task:
      retryPolicy: {maxRetryCount: -1, minDelaySeconds: 0.2, maxDelaySeconds: 0.2}
      resources: {cpu: 0.1, memory: 128Mi, disk: 64Mi}
      command: sleep 3600 & [ "$FC_TASK_ATTEMPT_ID" != 0 ]
