# shellcheck shell=bash disable=SC2154
# Puts off an ephemeral process's stop until others have ended, or their grace has.
#
# Given: _others, their names.
_outlast() {
	for _one in ${_stop:+$_others}; do while [ -s "$_state/in.$_one" ] && ((SECONDS<=_last)); do sleep .1; done; done
}
