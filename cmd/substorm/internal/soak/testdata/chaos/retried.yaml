apiVersion: substorm/v1
kind: Framework
metadata: {name: retried}
spec:
  taskRoles:
  - name: flaky
    taskNumber: 2
    task:
      retryPolicy: {maxRetryCount: 2, minDelaySeconds: 0.2, maxDelaySeconds: 0.2}
      resources: {cpu: 0.1, memory: 128Mi, disk: 64Mi}
      command: . "$SITE/task.sh"; [ "$FC_TASK_ATTEMPT_ID" = 2 ]
