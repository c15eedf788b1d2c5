# shellcheck shell=bash disable=SC2154
# Waits until the controller releases the task, and unpacks what it sends. Package
# barrier is the other end, and describes the replies. None of it is ever evaluated.
#
# Given: request.sh; _state; _id, the Aurora task's; _timeout, in seconds.

# _ask prints why the task may not start, and returns 2 or the code to give up with.
_ask() {
	_request "/barrier/$FC_FRAMEWORK_UID/$_id?try=$_tries" "$_state/barrier" || return 1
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

_end=$((SECONDS+_timeout)) _tries=0 _said=
until _asked=$SECONDS; _why=$(_ask 2>&1); do
	_code=$?
	case $_code in
	200|210) _end=0;;
	2) _end=$((SECONDS+_timeout+1));;
	201) ((SECONDS<=_end)) || _why="timed out after $_timeout s: $_why";;
	*) _code=200 _why="cannot reach the controller at $_host:$_port (${_why##*$'\n'}); $_advice";;
	esac
	((_end && SECONDS<=_end)) || _give_up "$_code" "barrier: $_why"
	[ "$_why" = "$_said" ] || printf 'substorm: waiting at the barrier: %s\n' "$_why" >&2
	_said=$_why _tries=$((_tries+1))
	# The controller holds a request, so there is no need to pause after one that took time.
	((SECONDS>_asked)) || sleep 1
done

_next() { IFS='' LC_ALL=C read -r -d '' _entry && [ "$_entry" ]; }
{
	while _next; do :; done
	while _next; do
		_path=$_entry; _next
		{ mkdir -p "${_path%/*}" && printf %s "$_entry" >"$_path" && { [[ $_entry != '#!'* ]] || chmod +x "$_path"; }; } ||
			_fail 1 "cannot write $_path"
	done
	_next; printf %s "$_entry" >&2
	cat >framework.json || _fail 1 "cannot write framework.json"
} <"$_state/barrier"
