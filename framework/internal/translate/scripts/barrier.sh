# shellcheck shell=bash disable=SC2154,SC1091
# Waits until the controller releases the task's gang.
#
# Given: _timeout, in seconds.
. ask.sh

_end=$((SECONDS+_timeout)) _tries=0 _said=
until _asked=$SECONDS; _why=$(_ask "try=$_tries" 2>&1); do
	_code=$?
	case $_code in
	200|210) _end=0;;
	2) _end=$((SECONDS+_timeout+1));;
	201) ((SECONDS<=_end)) || _why="timed out after $_timeout s: $_why";;
	*) _code=200 _why=$(_unreachable);;
	esac
	((_end && SECONDS<=_end)) || _give_up "$_code" "barrier: $_why"
	[ "$_why" = "$_said" ] || printf 'substorm: waiting at the barrier: %s\n' "$_why" >&2
	_said=$_why _tries=$((_tries+1))
	# The controller holds a request, so there is no need to pause after one that took time.
	((SECONDS>_asked)) || sleep 1
done

{ _take; cat >framework.json || _fail 1 "cannot write framework.json"; } <"$_state/barrier"
