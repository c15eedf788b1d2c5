# shellcheck shell=bash disable=SC2154
# _conceal moves variables from _env to _secret, which keeps their values out of the list of processes.
# It leaves those that bash or env would act on, and the later one of two with the same name, which must win.
_conceal() {
	_line=; for _one in "${_secret[@]}" "${_site[@]}"; do _line+=" ${_one%%=*}="; done
	for _n in "${!_env[@]}"; do
		_one=${_env[_n]%%=*}
		case $_one in [!A-Za-z]* | *[.-]* | BASH* | FUNC* | POSIX* | LANG* | LC_* | LD_* | DYLD_* | *PEND_PATH | OLDPWD) continue;; esac
		[[ ${!_one+set} || $_line == *" $_one="* ]] && continue
		_line+=" $_one="; _secret+=("${_env[_n]}"); unset '_env[_n]'
	done
}
