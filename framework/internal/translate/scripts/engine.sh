# shellcheck shell=bash disable=SC2154
# Starts a container with Podman or Docker, which take much the same arguments.
#
# Given: container.sh; _flags_podman and _flags_docker; _no_docker, why Docker must not run this task, if so.

# Docker ends a container with its first process. So a shell's command runs under this script, which
# stays for up to 5 s while what the command has left running holds descriptor 9.
# shellcheck disable=SC2016
_linger='exec 7>&2 8>&1 2>/dev/null; { (exec 2>&7 9>&1 >&8 7>&- 8>&-; exec "$@"); echo $?; } | { read -r code; timeout 5 cat >/dev/null; exit "${code:-137}"; }'

_with_engine() {
	_words=(run --name "$_box" --pull=never --network=host --pid=host --stop-timeout=0 --no-healthcheck --security-opt label=disable)
	if [ "$_runtime" = docker ]; then
		[ "$_no_docker" ] && _fail 125 "$_no_docker"
		rm -f "$_pids.id"; _words+=("--cidfile=$_pids.id" --log-driver=none --userns=host "${_flags_docker[@]}")
		# Where the daemon is the user's own, its root is the user.
		if _rootless; then
			_words+=(--user=0:0)
		else
			_words+=("--user=$UID:${GROUPS[0]}" "${GROUPS[@]/#/--group-add=}")
		fi
		_words=(docker "${_words[@]}")
		# A daemon in a virtual machine can signal only the first process, which must then be the program.
		[[ $1 != entry && /$2 =~ /(ba|da|a)?sh$ ]] && grep -qsxE 'dockerd|podman' /proc/[0-9]*/comm && set -- "$1" "$2" -c "$_linger" "$2" "${@:2}"
	else
		# These keep the container in the task's cgroup, and its output in the wrapper's pipes.
		_words=(podman --log-level=error --cgroup-manager=cgroupfs "${_words[@]}" --log-driver=passthrough "--pidfile=$_pids" --http-proxy=false
			"--user=$UID:${GROUPS[0]}" --annotation=run.oci.keep_original_groups=1 "${_flags_podman[@]}")
		if ((UID)); then _words+=(--userns=keep-id); else _words+=(--cgroups=disabled); fi
		# Thermos sends orphans a SIGTERM of its own, which Podman's monitor would pass on out of turn. catatonit adopts it.
		hash catatonit 2>/dev/null && _words=(catatonit -- "${_words[@]}")
	fi
	[ "$1" = entry ] || _words+=(--entrypoint=)
	_divert_secrets
	for _entry in "${_secret[@]%%=*}" "${_env[@]}"; do _words+=(-e "$_entry"); done
	_become "${_site[@]}" "${_words[@]}" ${_dir:+--workdir "$_dir"} "${_mounts[@]}" "$_stored_as" "${@:2}"
}

# Secrets reach the container through a pipe, so that none steers the client itself. Values that a file
# of variables cannot carry, such as those of several lines, go through the client's environment.
_divert_secrets() {
	_line='' _value=
	for _n in "${!_secret[@]}"; do
		# The environment wins over the pipe, so a name that has gone that way must go on doing so.
		_one=" ${_secret[_n]%%=*}="; [[ $_value == *"$_one"* ]] && continue
		_value+=$_one
		case ${_secret[_n]} in
		*$'\n'*) continue;;
		PATH=* | HOME=* | TMPDIR=* | XDG_* | DOCKER_* | CONTAINER* | PODMAN_* | STORAGE_* | LD_*) ;;
		*[![:print:]]*) continue;;
		*) ((${#_secret[_n]}<16000)) || continue;;
		esac
		_line+=${_secret[_n]}$'\n'; unset '_secret[_n]'; _value=${_value%"$_one"}
	done
	[ ! "$_line" ] || { exec 3< <(printf %s "$_line"); _words+=(--env-file /dev/fd/3); }
}

# Docker's client writes the container's id when it has made it, and exits with 1 if it cannot attach to it.
_docker_unstarted() { [[ $_code == 12[567] && ! -s $_pids.id ]] || [[ ($_code == 1 || $_code == 12[567]) && $(_inspect StartedAt) == 0001-* ]]; }

# Podman's service may show that it is rootless only by its directory, and is slow to answer. So the answer is kept while its socket lasts.
_rootless() {
	_note=$_local/rootless _value=
	for _one in "${_site[@]}"; do [[ $_one != DOCKER_HOST=unix://* ]] || _value=${_one#*://}; done
	[[ -S $_value && $_note -nt $_value && $(<"$_note") == "${_site[*]}" ]] && return
	_line=$(_engine info -f '{''{.SecurityOptions}''}|{''{.DockerRootDir}''}')
	[[ ${_line%%|*} == *rootless* || -O ${_line#*|} && $UID != 0 ]] || return
	echo "${_site[*]}" >"$_note"; :
}

_inspect() { _engine container inspect -f "{""{.State.$1}""}" "$_box"; }

# Docker ends a container with its first process. If SIGTERM would kill that one outright, as it does a shell,
# the process is frozen until the others have used their grace. A frozen process keeps the signal for later.
_terminate_docker() {
	_held=$(_inspect Pid) _pattern='SigCgt:.[0-9a-f]{12}[0-389ab]'
	grep -qxzF "SUBSTORM_PROCESS_ID=$_mark" "/proc/$_held/environ" && [[ $(<"/proc/$_held/status") =~ $_pattern ]] && kill -STOP "$_held" || return
	for ((_n=100; _n; _n--)); do [[ $(<"/proc/$_held/stat") == *') T '* ]] && break; sleep .01; done
	_signal TERM
	while _scan && [ "$_found" != " $_held" ] && ((SECONDS<=_last)); do sleep .05; done
	kill -CONT "$_held"; :
}
