# Prepare six shards, two at a time, then train and evaluate. The last stage fails the first time:
#
#   substorm run examples/pipeline/churn.yaml
#   substorm retry churn
apiVersion: substorm/v1
kind: Pipeline
metadata: {name: churn}
x-small: &small {cpu: 0.1, memory: 64Mi, disk: 64Mi}
spec:
  stages:
  - name: prepare
    template:
      apiVersion: substorm/v1
      kind: Framework
      spec:
        taskRoles:
        - name: shard
          taskNumber: 6
          parallelism: 2
          task:
            resources: *small
            command: seq "$FC_TASK_INDEX" 6 99 > "$SUBSTORM_SHARED_DIR/shard-$FC_TASK_INDEX"
  - name: train
    dependsOn: [prepare]
    template:
      apiVersion: substorm/v1
      kind: Framework
      spec:
        taskRoles:
        - name: worker
          task:
            resources: *small
            command: |
              cd "$SUBSTORM_SHARED_DIR"
              awk '{sum += $1} END {print sum / NR}' shard-* > model
              echo "trained on $(cat shard-* | grep -c .) rows"
  - name: evaluate
    dependsOn: [train]
    template:
      apiVersion: substorm/v1
      kind: Framework
      spec:
        taskRoles:
        - name: judge
          task:
            resources: *small
            command: |
              cd "$SUBSTORM_SHARED_DIR"
              [ -e tried ] || { touch tried; echo "the test set is not there yet" >&2; exit 1; }
              echo "the model predicts $(cat model)"
