# Too small for one wave, so that work waits and is preempted. Each wave's namespace gets a queue of its own.
partitions:
- name: default
  placementrules:
  - name: provided
  - {name: tag, value: namespace, create: true, parent: {name: fixed, value: root.waves}}
  queues:
  - name: root
    submitacl: "*"
    resources: {max: {vcore: 1800m}}
    properties: {aurora.roles: "*", preemption.delay: 1s}
    queues:
    - {name: waves, parent: true}
    - {name: urgent, resources: {guaranteed: {vcore: 1}}}
