#   substorm run jax.yaml --file gather.py
apiVersion: kubeflow.org/v1
kind: JAXJob
metadata: {name: gather}
spec:
  jaxReplicaSpecs:
    Worker:
      replicas: 3
      template:
        spec:
          containers:
          - {name: jax, command: [python3, gather.py]}
