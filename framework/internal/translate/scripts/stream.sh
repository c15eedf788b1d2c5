# shellcheck shell=bash disable=SC2154
# Downloads files from the controller.
#
# Given: activity.sh; request.sh, whose _patience is also the time to keep trying for one file.

# macOS has no sha256sum.
_sum=(sha256sum); hash sha256sum 2>/dev/null || _sum=(shasum -a 256)

# _get SHA256 PATH tries once, and prints why it failed. It returns 10 if no try can succeed.
_get() {
	_request "/files/$FC_FRAMEWORK_UID/$1" "$2" || return 1
	[ "$_status" = 200 ] || { echo "HTTP $_status: $(head -c 200 "$2")"; [ "$_status" = 410 ] && return 10; return 1; }
	[[ $("${_sum[@]}" <"$2") == "$1"* ]] || { echo the download was cut short or damaged; return 1; }
}

# _write SHA256 PATH
_write() {
	_end=$((SECONDS+_patience)) _tries=0
	_doing "downloading ${2#./}"
	until _why=$(_get "$@" 2>&1); do
		(($?==10)) && _end=0
		_why="cannot get $2 from the controller at $_host:$_port (${_why##*$'\n'})"
		((_end)) && _why+="; $_advice"
		((SECONDS<_end)) || _give_up 200 "$_why"
		_doing "$_why"
		((_tries++%12)) || printf 'substorm: %s; trying again\n' "$_why" >&2
		sleep $((_tries<5 ? _tries : 5))
	done
}
