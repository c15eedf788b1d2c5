# A task in an image, with two volumes. It needs Apptainer, Podman or Docker on the agents, or on this machine.
#
#   substorm run examples/specs/container.yaml
#   substorm fetch container results/users.txt --to -
apiVersion: substorm/v1
kind: Framework
metadata: {name: container}
spec:
  taskRoles:
  - name: count
    task:
      resources: {cpu: 0.5, memory: 256Mi, disk: 256Mi}
      image: busybox:1.37
      volumes:
      # Every agent has this directory. Real work would mount its data.
      - {hostPath: /etc, mountPath: /input, readOnly: true}
      # What is written here stays in the sandbox when the container is gone.
      - {sandboxPath: results, mountPath: /output}
      command: |
        set -e
        echo "the agent has $(grep -c : /input/passwd) users" | tee /output/users.txt
