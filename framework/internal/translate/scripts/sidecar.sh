# shellcheck shell=bash disable=SC2154
# _follow_sidecar NAME waits until a sidecar is up.
_follow_sidecar() {
	until [ -e "$_state/up.$1" ]; do
		[ -e "$_state/over.$1" ] && _abandon -362 "the sidecar $1 used up its failures before it was up, so $_name was not started; see its log"
		sleep .1
	done
}
