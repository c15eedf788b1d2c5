partitions:
- name: default
  queues:
  - name: root
    submitacl: "*"
    properties: {aurora.roles: "*"}
    queues:
    - name: wide
    - name: narrow
      maxapplications: 1
