# Downloads a file and passes a barrier, twice: the first time one task fails, and the others must be killed.
apiVersion: substorm/v1
kind: Framework
metadata: {name: gang}
spec:
  barrier: {}
  restartScope: Gang
  retryPolicy: {maxRetryCount: 1, minDelaySeconds: 0.2, maxDelaySeconds: 0.2}
  taskRoles:
  - name: peer
    taskNumber: 3
    task:
      resources: {cpu: 0.1, memory: 128Mi, disk: 64Mi}
      ports: [rpc]
      files: [payload]
      command: |
        . "$SITE/task.sh"
        [[ -s payload && $FB_PEER_ADDRESSES = ?*,?*,?* ]] || exit 4
        [ "$FC_FRAMEWORK_ATTEMPT_ID" = 0 ] || exit 0
        [ "$FC_TASK_INDEX" = 0 ] || exec sleep 3600
        until [ "$(grep -c "start $FC_FRAMEWORK_NAMESPACE " "$SITE/trace")" -ge 3 ]; do sleep 1; done
        exit 1
