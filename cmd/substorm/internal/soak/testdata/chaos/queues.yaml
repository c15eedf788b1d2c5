partitions:
- name: default
  queues:
  - name: root
    submitacl: "*"
    properties: {aurora.roles: "*"}
    queues:
    - {name: default}
    # Two tasks fit.
    - {name: narrow, resources: {max: {vcore: 200m}}}
