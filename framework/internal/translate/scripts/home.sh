# shellcheck shell=bash disable=SC2154,SC2034
# The user's own places on the agent, which outlast a task: _home, _cache, and _local for what other agents must not share.
#
# Given: _home and _cache, if the operator has named them.
unset HOME; [ "$_home" ] || _home=~; export HOME=$PWD
_local=/var/tmp/substorm-$UID
[ -w "$_home" ] || _home=$_local
_cache=${_cache:-$_home/.cache}/substorm

_own_places() {
	[ -d "$_local" ] || mkdir -m 700 "$_local" 2>/dev/null
	[[ -O $_local && ! -L $_local ]] || _abandon -362 "$_local on $SUBSTORM_HOST must be a directory of $USER's own"
}

# _lock KEY waits until no other task of this user on the agent works on the same download. macOS has no flock.
_lock() { (umask 77; mkdir -p "$_cache"); exec 4>"$_local/$1.lock"; ! hash flock 2>/dev/null || flock 4; }
