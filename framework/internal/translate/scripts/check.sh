# shellcheck shell=bash disable=SC2154
# Thermos's health check, which carries a report to the scheduler. It runs nothing of the user's.
#
# Given: _gate, a marker without which the task stays STARTING, or nothing; _barred, the report for a sandbox that is closed to it.
exec 2>/dev/null
# The check starts beside the sandbox, or with an image of Mesos's inside it.
_dir=${MESOS_SANDBOX:-.}/sandbox
[ -d .logs ] || [ ! -e "$_dir" ] || cd "$_dir" || { echo "$_barred"; exit 1; }
_find() { _dir=../.substorm; [ -d $_dir ] || _dir=.substorm; }; _find
# The first check lingers, so that a command that fails at once need not wait for the second.
[ -e $_dir/seen ] || { sleep .2; _find; : >$_dir/seen; }
until _find; [ -e $_dir/report ]; do
	[[ ! $_gate || -e $_dir/$_gate ]] && exit 0
	# Nothing else would end this once the executor has gone. On an agent that is another user's, and macOS has no /proc.
	[ -e /proc/$PPID ] || kill -0 $PPID || exit 0
	sleep .2
done
read -r _line <$_dir/report; printf %s "$_line"
exit 1
