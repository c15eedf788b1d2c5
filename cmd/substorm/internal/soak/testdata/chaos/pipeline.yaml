apiVersion: substorm/v1
kind: Pipeline
metadata: {name: pipeline}
spec:
  stages:
  - name: first
    template:
      apiVersion: substorm/v1
      kind: Framework
      spec:
        taskRoles:
        - name: first
          task: &task
            resources: {cpu: 0.1, memory: 128Mi, disk: 64Mi}
            command: . "$SITE/task.sh"
  - name: second
    dependsOn: [first]
    template: {apiVersion: substorm/v1, kind: Framework, spec: {taskRoles: [{name: second, task: *task}]}}
  - name: third
    dependsOn: [second]
    template: {apiVersion: substorm/v1, kind: Framework, spec: {taskRoles: [{name: third, task: *task}]}}
