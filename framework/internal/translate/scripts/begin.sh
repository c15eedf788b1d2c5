# shellcheck shell=bash disable=SC2154,SC2034,SC1091
# The start of every wrapper. The Go code that follows it in a job replaces the hooks that a process needs.
#
# Given: _name; _id, the Aurora task's.
_stop=; trap _stop=1 TERM
. state.sh
_mark=$_id/$_name _room=$_state/room.$_name _report=$_state/report
. report.sh
. family.sh

# The hooks run when the command has been started, when it has ended or must end, when it has
# removed _state, before it is asked to end, to ask it, and when its family is over.
_started() { :; }; _ended() { :; }; _cleaned() { :; }; _outlast() { :; }; _terminate() { _signal TERM; }; _remove() { :; }
