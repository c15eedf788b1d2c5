# shellcheck shell=bash disable=SC2154,SC2317,SC2329,SC2034,SC1091
# Stops a run that outlasts its own time limit or its task's. Times here are in milliseconds.
#
# Given: _run_seconds and _task_seconds, the limits, or 0; _gap, the seconds between two runs;
# _spare, the seconds that the process has however little the task has left.

_clock() { _stamp; _value=${_time#*[.,]}000; _value=${_value//[!0-9]/}; _now=${_time%[.,]*}${_value:0:3}; }

# The first of the task's wrappers starts its clock. The file _waiting exists until a run's command starts.
mkdir -p "$_state"; _waiting=$_state/waiting.$_name; : >"$_waiting"
_clock; _deadline=$((_now*10))
if ((_task_seconds)); then
	[ -s "$_state/began" ] || echo "$_now" >>"$_state/began"
	read -r _value <"$_state/began" || _value=$_now
	_deadline=$((_value+_task_seconds*1000))
	((_deadline>_now+_spare*1000)) || _deadline=$((_now+_spare*1000))
fi

# _in_time comes just before the command. If it is too late for that, it waits to be stopped.
_in_time() { _clock; ((_now<_deadline)) || { sleep 300; exit 1; }; rm -f "$_waiting"; }

# _time_run sleeps only for moments, so that nothing of it outlasts the wrapper by more.
# It repeats its signal, because one that comes just before a wait does not end that wait.
_time_run() {
	_due=$_deadline
	while kill -0 $$; do
		_clock
		if ((_run_seconds)) && [ ! -e "$_waiting" ]; then
			_value=$((_now+_run_seconds*1000)) _run_seconds=0
			((_due<_value)) || _due=$_value
		fi
		((_now<_due)) || kill -USR2 $$
		if ((_run_seconds || _due-_now<1000)); then sleep .1; else sleep 1; fi
	done
}
trap _late=1 USR2
_start_timer() { _late=; _time_run 5>&- 6>&- 7>&- 9>&- & _timer=$!; }

. last.sh

# _time_out has the run stopped. The report comes first, because the stop may make other processes and tasks fail.
_time_out() {
	_sick=1 _again='' _scope=process:$_run_seconds _why="its timeoutSeconds, $_run_seconds,"
	if ((!_run_seconds || _now>=_deadline)); then
		_limit=1 _scope=task:$_task_seconds _why="the task's timeoutSeconds, $_task_seconds,"
		[ -e "$_waiting" ] && _scope=waiting:$_task_seconds
	fi
	mkdir -p "$_state"
	if [ "$_kind" != ephemeral ] && _is_last; then
		{ _output; tail -c "$_tail" .substorm/activity; } | _publish "exit=-370 process=$_name limit=$_scope"
		# The controller may ask during the grace, when Aurora has yet to hear.
		mkdir -p .substorm; ln "$_report" .substorm/report
	fi
	_say "stopping $_name, because $_why has passed" 2>&7
}

# _stop_timer follows each run. Nothing would watch the task's clock in the pause before the next, so a pause ends with the task's time.
_stop_timer() {
	kill -KILL "$_timer"; [ "$_stop" ] && return
	_clock; [ "$_late" ] && _time_out
	: >"$_waiting"
	[ "$_again" ] || { [[ $_code != 0 || $_sick ]] && ! _is_last; } || return
	((_now+_gap*1000<_deadline)) || _again=$((_now<_deadline ? (_deadline-_now)/1000+1 : 0))
}
