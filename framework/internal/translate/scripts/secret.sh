# shellcheck shell=bash disable=SC2154
# Reads secrets from files on the agent into _secret.

# _hide NAME=VALUE adds a secret, which replaces a variable of that name in _env.
_hide() {
	_secret+=("$1")
	for _n in "${!_env[@]}"; do [[ ${_env[_n]} != "${1%%=*}="* ]] || unset '_env[_n]'; done
}

# _read NAME PATH adds the text of a file, less one line ending.
_read() {
	[[ -r $2 && ! -d $2 ]] || _fail 1 "envFromFile: cannot read $1 from $2 on $SUBSTORM_HOST"
	IFS='' LC_ALL=C read -r -d '' _value <"$2" && _fail 1 "envFromFile: $1 cannot hold the NUL in $2"
	[[ $_value != *$'\n' ]] || { _value=${_value%$'\n'}; _value=${_value%$'\r'}; }
	_hide "$1=$_value"
}
