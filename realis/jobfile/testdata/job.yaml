role: www-data
environment: test
name: all
instances: 2
cpu: 0.25
ram: 64
disk: 128
gpu: 1
port: 2
maxFailures: 3
priority: 4
production: true
labels:
  team: "vision"
  version: 1.10
uris:
  - {uri: "http://127.0.0.1/a.tgz", extract: true, cache: true}
cronSchedule: "0 3 * * *"
cronCollisionPolicy: CANCEL_NEW
valueConstraints:
  - {name: rack, values: [a, b], negated: true}
limitConstraints:
  - {name: host, limit: 1}
container:
  docker: {name: "127.0.0.1:5000/app", tag: v2}
thermos:
  - name: second-in-the-alphabet
    cmd: echo {{thermos.ports[http]}}
  - name: first
    cmd: echo "é" {{mesos.instance}}
