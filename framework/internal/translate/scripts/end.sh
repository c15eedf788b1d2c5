# shellcheck shell=bash disable=SC2154,SC1091
# The last process of a task. If a final process has failed after a success, this makes
# its report the task's, and stays until the health check has failed the task with it.
#
# Given: _finals, the names of the final processes.
. state.sh
. outcome.sh
for _one in $_finals; do
	[[ $_outcome == 0 && -e $_state/pending.$_one ]] || continue
	# The observer's copy comes first, because the other has this process killed.
	mkdir -p .substorm; ln "$_state/pending.$_one" .substorm/report; ln "$_state/pending.$_one" "$_state/report"
	sleep 300; break
done
exit 0
