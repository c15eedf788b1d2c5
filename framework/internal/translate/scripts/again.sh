# shellcheck shell=bash disable=SC2154,SC2034
# Repeats a daemon, a container that could not start, or a run whose task has a time limit.
#
# Given: _again, the pause before the next run, or nothing if there is none.
_enough() {
	[ "$_again" ] || return 0
	_code=143; [[ -e $_report || $_stop ]] && return 0
	sleep "$_again" 6>&- 7>&- 9>&- & wait $!
	return 1
}
