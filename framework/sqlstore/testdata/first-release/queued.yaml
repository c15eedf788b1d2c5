apiVersion: substorm/v1
kind: Framework
metadata: {name: queued}
spec:
  queue: root.narrow
  taskRoles:
  - name: only
    task: {files: [task.sh], command: bash task.sh queued}
