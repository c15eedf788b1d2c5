jobConfig:
  role: www-data
  environment: test
  name: web
  instances: 1
  cpu: 1
  ram: 64
  disk: 64
  tier: preferred
  slaPolicy: {count: 2, duration: 30s}
  executor: {name: other, data: text}
updateSettings:
  instanceCount: 6
  maxPerInstanceFailures: 1
  maxFailedInstances: 2
  minTimeInRunning: 1m
  rollbackOnFailure: false
  pulseTimeout: 90s
  slaAware: true
  instanceRanges:
    - {first: 1, last: 4}
  strategy:
    variableBatch:
      groupSizes: [1, 2]
      autoPause: true
