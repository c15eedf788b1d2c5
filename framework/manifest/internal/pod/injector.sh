# shellcheck shell=sh
# Sets the variables of FrameworkController's barrier from those of Substorm's.

# _fb_set NAME VALUE exports and prints a variable, unless it would keep programs from starting.
_fb_set() {
	if [ ${#2} -lt 130900 ]; then export "$1=$2"; printf '%s=%s\n' "$1" "$2"; else _fb_unset "$1" "it is too long for the environment"; fi
}
_fb_unset() { unset "$1"; echo "substorm: $1 is not set, because $2; read framework.json" >&2; }

# _fb_get NAME sets _fb_value to a variable, if that is set. An image may have no program but its shell.
_fb_get() { _fb_value=; eval "_fb_value=\${$1-}; [ \"\${$1+set}\" ]"; }

# _fb_export NAME SOURCE copies a variable.
_fb_export() {
	if _fb_get "$2"; then _fb_set "$1" "$_fb_value"; else _fb_unset "$1" "the barrier gave no $2"; fi
}

# _fb_addresses NAME ROLE PORT [CONTAINERPORT=SUFFIX]... sets NAME to each task's own port for PORT.
_fb_addresses() {
	_fb_name=$1 _fb_role=$2 _fb_port=$3; shift 3
	if [ -z "$_fb_port" ]; then
		if [ $# != 0 ]; then _fb_export "$_fb_name" "${_fb_role}_ADDRESSES_${1#*=}"; fi
		return
	fi
	for _fb_pair in "$@"; do
		if [ "${_fb_pair%=*}" = "$_fb_port" ]; then _fb_export "$_fb_name" "${_fb_role}_ADDRESSES_${_fb_pair#*=}"; return; fi
	done
	echo "substorm: $_fb_name has the fixed port $_fb_port, which two tasks on one host cannot both bind; list it as a containerPort" >&2
	if _fb_get "${_fb_role}_IPS"; then
		_fb_set "$_fb_name" "$(set -f; IFS=,; _fb_comma=; for _fb_host in $_fb_value; do printf %s "$_fb_comma$_fb_host:$_fb_port"; _fb_comma=,; done)"
	else
		_fb_export "$_fb_name" "${_fb_role}_IPS"
	fi
}
