# shellcheck shell=bash disable=SC2154,SC1091
# Keeps the record of a process's latest run, which Thermos does not know. Package report reads it.
#
# Given: _state; _name; _limit.
. last.sh
_record=$_state/runs.$_name

# _note STATE RUNS START END CODE overwrites in place, so a reader never finds the record empty, and a full disk does not lose it.
# The observer serves only what is in the sandbox, which a command may have cleaned.
_note() {
	echo "$@" 1<>"$_record"
	[ ".substorm/runs.$_name" -ef "$_record" ] || { mkdir -p .substorm; ln "$_state"/runs.* .substorm; }
} 2>/dev/null

_recall() { read -r _was _runs _began _ _gave <"$_record"; } 2>/dev/null

_note_start() { _recall; _stamp; _note Running $((_runs+1)) "$_time" - "${_gave:--}"; }

# _note_end STATE CODE notes a code only if it is the command's.
_note_end() {
	_recall
	if [ "$_was" = Running ]; then _note "$1" "$_runs" "$_began" "$_time" "$2"
	elif [[ $2 != 0 && $1 != Stopped ]]; then _note "$1" "$_runs" - "$_time" -; fi
}

# _note_exit comes before _lost has counted a failure. A run that the wrapper gives up on has no code of its own,
# and has failed even if its report has brought a stop by now.
_note_exit() {
	[[ $_stop && ! $_sick ]] && return
	_value=$_code; [ "$_sick" ] && _value=-${_late:+370}
	((_code)) || _stamp
	if [ "$_value" = 0 ]; then _was=${_again:+Restarting}; else _is_last && _was=Failed || _was=Restarting; fi
	_note_end "${_was:-Succeeded}" "$_value"
}

# A container that Docker stops gives the code of the shell that it was started under, which is not the command's.
_removed() {
	[ "$_stop" ] || return
	_stamp; _value=-; [ "$_runtime" = docker ] || kill -0 "$_pid" || { wait "$_pid"; _value=$?; }
	_note_end Stopped $_value
}

[ -e "$_record" ] || { mkdir -p "$_state"; _note Waiting 0 - - -; }
