apiVersion: substorm/v1
kind: Framework
metadata: {name: succeeded}
spec:
  queue: root.wide
  metrics: {names: [loss]}
  taskRoles:
  - name: only
    task: {files: [task.sh], command: bash task.sh succeeded}
---
apiVersion: substorm/v1
kind: Framework
metadata: {name: failed}
spec:
  queue: root.wide
  taskRoles:
  - name: only
    task:
      retryPolicy: {maxRetryCount: 1, maxDelaySeconds: 0}
      files: [task.sh]
      command: bash task.sh failed; exit 3
---
apiVersion: substorm/v1
kind: Experiment
metadata: {name: tuned}
spec:
  objective: {type: minimize, objectiveMetricName: loss}
  algorithm: {algorithmName: grid}
  parallelTrialCount: 1
  maxTrialCount: 2
  parameters:
  - {name: x, parameterType: int, feasibleSpace: {min: "1", max: "3"}}
  trialTemplate:
    trialSpec:
      apiVersion: substorm/v1
      kind: Framework
      spec:
        queue: root.wide
        taskRoles:
        - name: train
          task:
            files: [task.sh]
            command: bash task.sh tuned-${trialParameters.x}
---
apiVersion: substorm/v1
kind: Experiment
metadata: {name: tuning}
spec:
  objective: {type: minimize, objectiveMetricName: loss}
  algorithm: {algorithmName: grid}
  parallelTrialCount: 1
  maxTrialCount: 3
  parameters:
  - {name: x, parameterType: int, feasibleSpace: {min: "1", max: "3"}}
  trialTemplate:
    trialSpec:
      apiVersion: substorm/v1
      kind: Framework
      spec:
        queue: root.wide
        taskRoles:
        - name: train
          task:
            files: [task.sh]
            command: bash task.sh tuning-${trialParameters.x}
---
apiVersion: substorm/v1
kind: Framework
metadata: {name: running}
spec:
  queue: root.narrow
  metrics: {names: [loss], taskRole: middle}
  taskRoles:
  - name: first
    task: {files: [task.sh], command: bash task.sh first}
  - name: middle
    dependsOn: [{role: first, state: Succeeded}]
    task: {files: [task.sh], command: bash task.sh middle}
  - name: last
    dependsOn: [{role: middle, state: Succeeded}]
    task: {files: [task.sh], command: bash task.sh last}
