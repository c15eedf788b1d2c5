apiVersion: substorm/v1
kind: Schedule
metadata: {name: schedule}
spec:
  schedule: "@every 2s"
  template:
    apiVersion: substorm/v1
    kind: Framework
    spec:
      taskRoles:
      - name: tick
        task:
          resources: {cpu: 0.1, memory: 128Mi, disk: 64Mi}
          command: . "$SITE/task.sh"
