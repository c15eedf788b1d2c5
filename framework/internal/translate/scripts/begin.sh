# shellcheck shell=bash disable=SC2154,SC2034,SC1091
# The start of every wrapper. The Go code that follows it in a job replaces the hooks that a process needs.
#
# Given: _name; _id, the Aurora task's.
_stop=; trap _stop=1 TERM
_state=$PWD/.logs/.substorm _mark=$_id/$_name
_room=$_state/room.$_name _report=$_state/report
. report.sh
. family.sh

# _await MARKER... waits until other processes have left these files.
_await() { for _file; do until [ -e "$_state/$_file" ]; do sleep .1; done; done; }

# The hooks run when the command has been started, when it has ended or must end, to ask it
# to end, and when its family is over.
_started() { :; }; _ended() { :; }; _terminate() { _signal TERM; }; _remove() { :; }
