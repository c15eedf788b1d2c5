# Samples in which every field of every kind is tried. A field that needs others beside it to have an effect needs a sample that has those.
---
apiVersion: batch/v1
kind: Job
metadata: {name: job}
spec:
  template:
    spec:
      tolerations: [{key: node.kubernetes.io/unreachable, effect: NoExecute, tolerationSeconds: 60}]
      containers:
      - name: c
        image: i
        command: [x]
        ports: [{containerPort: 80}]
        resources: {limits: {cpu: 1}}
        envFrom: [{secretRef: {name: s}}, {configMapRef: {name: m}}]
        env:
        - {name: A, value: a}
        - {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: C, valueFrom: {secretKeyRef: {name: s, key: k}}}
        - {name: D, valueFrom: {configMapKeyRef: {name: m, key: k}}}
        livenessProbe: {httpGet: {port: 80, httpHeaders: [{name: A, value: b}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: job}
spec:
  template:
    spec:
      tolerations: [{operator: Exists, tolerationSeconds: 60}]
      containers: [{name: c, command: [x], livenessProbe: {tcpSocket: {port: 80}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: job}
spec:
  template:
    spec:
      containers: [{name: c, command: [x], livenessProbe: {exec: {command: [x]}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: job}
spec:
  template:
    spec:
      volumes: [{name: v, emptyDir: {medium: Memory}}]
      containers: [{name: c, image: i, volumeMounts: [{name: v, mountPath: /v}]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: job}
spec:
  template:
    spec:
      volumes: [{name: v, hostPath: {path: /h}}]
      containers: [{name: c, image: i, volumeMounts: [{name: v, mountPath: /v}]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: job}
spec:
  template:
    spec:
      volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]
      containers: [{name: c, image: i, volumeMounts: [{name: v, mountPath: /v}]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: job}
spec:
  template:
    spec:
      volumes: [{name: v, nfs: {server: s, path: /p}}]
      containers: [{name: c, image: i, volumeMounts: [{name: v, mountPath: /v}]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: job}
spec:
  template:
    spec:
      volumes: [{name: v, secret: {secretName: s, items: [{key: k, path: p}]}}]
      containers: [{name: c, image: i, volumeMounts: [{name: v, mountPath: /v}]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: job}
spec:
  template:
    spec:
      volumes: [{name: v, configMap: {name: m, items: [{key: k, path: p}]}}]
      containers: [{name: c, image: i, volumeMounts: [{name: v, mountPath: /v}]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: job}
spec:
  template:
    spec:
      volumes: [{name: v, projected: {sources: [{secret: {name: s}}]}}]
      containers: [{name: c, image: i, volumeMounts: [{name: v, mountPath: /v}]}]
---
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: job}
spec:
  tfReplicaSpecs:
    PS: {replicas: 1, template: {spec: {containers: [{name: c, command: [x]}]}}}
    Worker: {replicas: 1, template: {spec: {containers: [{name: c, command: [x]}]}}}
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: job}
spec:
  elasticPolicy: {rdzvConf: [{key: a, value: b}]}
  pytorchReplicaSpecs:
    Worker: {replicas: 1, template: {spec: {containers: [{name: c, command: [x]}]}}}
---
apiVersion: kubeflow.org/v1
kind: MPIJob
metadata: {name: job}
spec:
  mpiReplicaSpecs:
    Launcher: {replicas: 1, template: {spec: {containers: [{name: c, command: [x]}]}}}
    Worker: {replicas: 1, template: {spec: {containers: [{name: c, command: [x]}]}}}
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: job}
spec:
  mpiReplicaSpecs:
    Launcher: {replicas: 1, template: {spec: {containers: [{name: c, command: [x]}]}}}
    Worker: {replicas: 1, template: {spec: {containers: [{name: c, command: [x]}]}}}
---
apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata: {name: job}
spec:
  xgbReplicaSpecs:
    Master: {replicas: 1, template: {spec: {containers: [{name: c, command: [x]}]}}}
---
apiVersion: kubeflow.org/v1
kind: MXJob
metadata: {name: job}
spec:
  mxReplicaSpecs:
    Scheduler: {replicas: 1, template: {spec: {containers: [{name: c, command: [x]}]}}}
    Server: {replicas: 1, template: {spec: {containers: [{name: c, command: [x]}]}}}
    Worker: {replicas: 1, template: {spec: {containers: [{name: c, command: [x]}]}}}
---
apiVersion: frameworkcontroller.microsoft.com/v1
kind: Framework
metadata: {name: job}
spec:
  taskRoles: [{name: a, taskNumber: 1, task: {pod: {spec: {containers: [{name: c, command: [x]}]}}}}]
---
apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata: {name: job}
spec:
  objective: {type: minimize, objectiveMetricName: loss}
  algorithm: {algorithmName: random}
  parameters: [{name: a, parameterType: int, feasibleSpace: {min: 1, max: 2}}]
  trialTemplate:
    trialSpec: {apiVersion: batch/v1, kind: Job, spec: {template: {spec: {containers: [{name: c, command: [x, '${trialParameters.a}']}]}}}}
---
partitions:
- name: default
  placementrules: [{name: fixed, value: a, filter: {users: [ann]}}]
  queues:
  - name: root
    submitacl: '*'
    queues: [{name: a, limits: [{users: [ann], maxapplications: 1}]}, {name: b, parent: true, childtemplate: {maxapplications: 1}}]
