# shellcheck shell=bash disable=SC2154
# Asks package barrier, which describes the replies, and unpacks what it sends. None of it is ever evaluated.
#
# Given: request.sh; _state; _id, the Aurora task's.

# _ask QUERY prints why the task may not start, and returns 2 or the code to give up with.
_ask() {
	_request "/barrier/$FC_FRAMEWORK_UID/$_id?$1" "$_state/barrier" || return 1
	[ "$_length" = $(($(wc -c <"$_state/barrier"))) ] || { echo the reply was cut short; return 1; }
	case $_status in
	200) return;;
	202) _code=2;;
	409) _code=201;;
	410) _code=200;;
	422) _code=210;;
	*) _code=1; printf 'HTTP %s: ' "$_status";;
	esac
	head -c 400 "$_state/barrier"; return "$_code"
}

# _unreachable explains _why, for a request that got no answer.
_unreachable() { echo "cannot reach the controller at $_host:$_port (${_why##*$'\n'}); $_advice"; }

_next() { IFS='' LC_ALL=C read -r -d '' _entry && [ "$_entry" ]; }

# _take reads a release up to its framework.json. It passes over the variables, which each process reads for itself.
_take() {
	while _next; do :; done
	while _next; do
		_path=$_entry; _next
		{ mkdir -p "${_path%/*}" && printf %s "$_entry" >"$_path" && { [[ $_entry != '#!'* ]] || chmod +x "$_path"; }; } ||
			_fail 1 "cannot write $_path"
	done
	_next; printf %s "$_entry" >&2
}
