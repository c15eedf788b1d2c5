# shellcheck shell=bash disable=SC2154
# Starts a command on the agent.
#
# Given: _env and _secret, the variables as NAME=VALUE.

# _become WORD... replaces this shell, by way of env. Variables among its arguments
# may have any name, and no shell of ours has them. Anyone on the agent can read arguments, so _secret is exported.
_become() {
	# Thermos leaves SIGINT and SIGPIPE ignored. Only a recent GNU env can undo that.
	/usr/bin/env --default-signal &>/dev/null && set -- --default-signal "$@"
	export HOME "${_secret[@]}"; exec /usr/bin/env "$@"
}

# _on_agent PROGRAM ARGUMENT... runs a command in _dir.
_on_agent() {
	cd "${_dir:-.}" || _fail 1 "cannot enter the workingDir on $SUBSTORM_HOST"; unset OLDPWD
	# env would take such a program for a variable or an option. nice changes nothing else.
	[[ $1 != -* && $1 != *=* ]] || set -- "$(type -P nice)" -n 0 -- "$@"
	_become "${_env[@]}" "SUBSTORM_PROCESS_ID=$_mark" "$@"
}
