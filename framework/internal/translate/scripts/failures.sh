# shellcheck shell=bash disable=SC2154
# Counts the failures of a process that may have several. An empty file needs no room on the disk.
#
# Given: _limit, the failed runs that fail the process.
_spent() {
	for ((_n=1; _n<_limit; _n++)); do [ -e "$_state/failed$_n.$_name" ] || { : >"$_state/failed$_n.$_name" && return 1; }; done
	return 0
}
