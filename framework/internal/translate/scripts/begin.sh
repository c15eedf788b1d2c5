# shellcheck shell=bash disable=SC2154,SC2034,SC1091
# The start of every wrapper. The Go code that follows it in a job replaces the hooks that a process needs.
#
# Given: _name; _id, the Aurora task's.
_stop=; trap _stop=1 TERM
. state.sh
_mark=$_id/$_name _room=$_state/room.$_name _report=$_state/report
. report.sh
. family.sh

# _recover clears up after a wrapper that was killed.
_recover() { :; }
# _started runs when the command has been started.
_started() { :; }
# _ended runs when it has ended, or must end.
_ended() { :; }
# _cleaned runs if it has removed _state.
_cleaned() { :; }
# _outlast waits before it is asked to end.
_outlast() { :; }
# _terminate asks it to end.
_terminate() { _signal TERM; }
# _remove runs when its family is over.
_remove() { :; }
# _removed runs after that, when nothing of the run is left.
_removed() { :; }
# _spent counts a failed run, and fails if another is allowed.
_spent() { :; }
# _enough fails if the command is to run again, after the pause for that.
_enough() { :; }
# _over runs after the last run.
_over() { :; }
