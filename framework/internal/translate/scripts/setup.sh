# shellcheck shell=bash disable=SC2154
# What a process needs if it has more to do than to start its command.

# _refuse CODE TEXT fails the task for a reason of the wrapper's own.
_refuse() { _stamp; printf '%s\n' "$2" | head -c 1024 | _told=1 _publish "exit=$1 process=$_name"; }

# _abandon CODE TEXT does so before the command has started, and ends the run.
# The report has the task stopped, so the record of runs.sh comes first.
_abandon() { [ ! "$_record" ] || { _stamp; _note_end Failed -; }; _refuse "$@"; _fail 1 "${2#substorm: }"; }

# _await MARKER waits until another process has left this file.
_await() { until [ -e "$_state/$1" ]; do sleep .1; done; }
