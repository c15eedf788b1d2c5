apiVersion: substorm/v1
kind: Experiment
metadata: {name: search}
spec:
  objective: {type: minimize, objectiveMetricName: loss}
  algorithm: {algorithmName: tpe}
  parallelTrialCount: 2
  maxTrialCount: 4
  parameters:
  - {name: x, parameterType: int, feasibleSpace: {min: "1", max: "1000"}}
  trialTemplate:
    trialSpec:
      apiVersion: substorm/v1
      kind: Framework
      spec:
        retryPolicy: {fancyRetryPolicy: true, minDelaySeconds: 0.2, maxDelaySeconds: 0.2}
        taskRoles:
        - name: succeeds
          task:
            resources: {cpu: 0.1, memory: 128Mi, disk: 64Mi}
            files: [payload]
            command: echo "loss=${trialParameters.x}"
