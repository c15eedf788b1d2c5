# shellcheck shell=bash
# Every task sources this, which notes its start and its end in the trace. A firing is named by its due time.
run=${SUBSTORM_SCHEDULED_TIME:-${FC_TASKROLE_NAME}[$FC_TASK_INDEX]@$FC_FRAMEWORK_ATTEMPT_ID.$FC_TASK_ATTEMPT_ID}
note() { echo "$1 $FC_FRAMEWORK_NAMESPACE $run" >>"$SITE/trace"; }
note start
trap 'note end' EXIT
