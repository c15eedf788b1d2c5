# Each worker builds the program in its own sandbox, and runs two of its ranks.
#
#   substorm run openmpi.yaml --file descend.c
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: openmpi}
spec:
  slotsPerWorker: 2
  mpiReplicaSpecs:
    Launcher:
      restartPolicy: Never
      template:
        spec:
          containers:
          - {name: launcher, command: [mpirun, -n, "4", ./descend]}
    Worker:
      replicas: 2
      template:
        spec:
          initContainers:
          - {name: build, command: [mpicc, -o, descend, descend.c]}
          containers:
          - name: worker
