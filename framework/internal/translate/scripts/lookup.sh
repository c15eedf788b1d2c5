# shellcheck shell=bash disable=SC2154,SC2034
# _lookup NAME sets _value to the text that $(NAME) stands for.
_lookup() {
	_value="\$($1)"
	for _entry in "${_env[@]}" "${_secret[@]}"; do [[ $_entry != "$1="* ]] || _value=${_entry#*=}; done
}
