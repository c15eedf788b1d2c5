apiVersion: substorm/v1
kind: Framework
metadata: {name: queued}
spec:
  queue: root.narrow
  taskRoles:
  - name: queued
    task:
      resources: {cpu: 0.1, memory: 128Mi, disk: 64Mi}
      command: . "$SITE/task.sh"; sleep 4
