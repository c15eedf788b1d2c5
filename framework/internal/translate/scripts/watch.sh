# shellcheck shell=bash disable=SC2154,SC2317,SC2329,SC2034
# Runs the user's checks of a process, beside each of its runs.
#
# Given: _checks, which calls _until_up or _while_healthy; _running, which succeeds once a check can be made.

# _try FUNCTION TIMEOUT makes one check, as a family of its own.
_try() {
	_log=$_state/check.$_name
	_spawn "$1" 6 6 6>"$_log"
	for ((_ticks=$2*20; _ticks; _ticks--)); do kill -0 "$_pid" || break; sleep .05; done
	((_ticks)) || _say "the health check timed out after $2 s" 2>>"$_log"
	! kill -0 -- "-$_pid" || _kill
	wait "$_pid"
}

# _round FUNCTION INITIAL EVERY TIMEOUT MAX tries a check until it passes, or has failed too often in a row.
# The file _count carries the failures over to a daemon's next run.
_round() {
	read -r _first _bad <"$_count" || _bad=0 _first=$_since
	until _try "$1" "$4"; do
		((SECONDS-_first>=$2 && ++_bad)); echo "$_first $_bad" >"$_count"
		# The check may have failed only because the process is ending.
		((_bad>$5)) && { _stamp; sleep .3; return 1; }
		sleep "$3"
	done
	: >"$_count"
}

_until_up() {
	_count=$_state/starting$$.$_name _since=$SECONDS
	_round "$@" && : >"$_state/up.$_name" && return
	_say "its startup check failed. $(tail -c 512 "$_log")" 2>&7; kill -USR1 $$; exit
}

_while_healthy() {
	_count=$_state/failing$$.$_name _since=$SECONDS
	while _round "$@"; do : >"$_state/healthy"; sleep "$3"; done
	tail -c "$_tail" "$_log" | _publish unhealthy
}

_watch() {
	_mark+=/check _group='' _found=
	until [ -s "$_state/run.$_name" ] && _running; do sleep .1; done
	_checks
}

trap _sick=1 USR1
_start_watch() { _watch 6>&- 9>&- & _watcher=$!; }
_unwatch() { (_mark+=/check _group='' _found=$_watcher; _kill); }
