# shellcheck shell=bash disable=SC2154
# How a process says that it has failed. Package report reads the result.
#
# Given: _state, the directory that the task's wrappers share; _room, a file there with room for
# a report even on a full disk; _report, where that goes; _name; _tail, the bytes of output to
# keep; _told, set if they may go through the scheduler.

_say() { printf 'substorm: %s\n' "$1" >&2; }

# _fail CODE TEXT ends a run as if its command had failed.
_fail() { _say "$2"; exit "$1"; }

# A date without %N leaves an N, which _publish drops.
_stamp() { _time=${EPOCHREALTIME:-$(date +%s.%N)}; }

# _publish CAUSE makes a report with the text on standard input, unless the task has one already.
# It is all ASCII, or Thermos would drop it.
_publish() {
	_text=$(base64 | tr -d '\n')
	[[ -e $_report ]] && return
	printf '%s time=%s log=%s\n' "$1" "${_time%.*N}" "${_told:+$_text}" "$1" "${_time%.*N}" "$_text" 1<>"$_room"; ln "$_room" "$_report"
}
