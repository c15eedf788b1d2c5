# shellcheck shell=bash disable=SC2154,SC2034,SC2317,SC2329
# Runs a command in its image. The container shares the agent's process namespace, so family.sh
# finds and signals its processes as it does any others. The runtime's client is no part of the family.
#
# Given: image.sh, exec.sh and runs.sh; apptainer.sh or engine.sh, or both.
_box=substorm-${_id: -36}-$_name-$$
_pids=$_state/pid.$_name

# _bind SOURCE TARGET READONLY adds a mount. All the runtimes read the fields as CSV.
_bind() {
	# Apptainer passes over a mount from /dev to /dev.
	[[ $_runtime == apptainer && $1 == /dev/* && $2 == /dev/shm* ]] && set -- "/proc/self/root$1" "${@:2}"
	_mounts+=(--mount "type=bind,\"source=${1//\"/\"\"}\",\"destination=${2//\"/\"\"}\"${3:+,readonly}")
}

# _share PATH mounts a directory of the agent's at its own path, unless a volume is there.
_share() { [[ ${_mounts[*]} == *"\"destination=${1%/}\""* ]] || _bind "$1" "$1"; }

# _discard RUNTIME NAME removes a container, and the note that it exists.
_discard() {
	if [ "$1" = apptainer ]; then
		chmod -R u+rwX "$_local/$2.root"
	else
		_why=$(_runtime=$1 _engine rm -f -v "$2" 2>&1) || [[ $_why == *[Nn]'o such container'* ]] || return
	fi
	rm -rf "$_local/$2.root" "$_local/$2.box"
} &>/dev/null

# _enlist notes this container, and removes those whose tasks were killed with all their processes.
# The lock is for agents on which a task cannot see another's processes. Other variables may mean another engine.
_enlist() {
	for _note in "$_local"/*.box; do
		read -r _maker _one _value _rest <"$_note" || continue
		[[ $_maker == apptainer || $_rest == "${_site[*]}" ]] || continue
		if kill -0 "$_one" || { hash flock && ! flock -n "$_note" true; }; then continue; fi
		_note=${_note##*/}; _mark=$_value _group='' _found='' _kill; _discard "$_maker" "${_note%.box}"
	done 2>/dev/null
	exec 4>"$_local/$_box.box"; flock 4 2>/dev/null
	{ echo "$_runtime $$ $_mark ${_site[*]}" >&4 && : >"$_pids" && echo "$_runtime" >"$_state/run.$_name"; } || _abandon -362 "cannot write to $_local or the sandbox on $SUBSTORM_HOST"
}

# _in_image FORM WORD... runs a command, or with the FORM "entry" the image's entry point with these arguments.
_in_image() {
	if [ "$_runtime" = none ]; then
		[[ $1 != entry && ! ${_mounts[*]} ]] || _abandon -353 "process $_name needs its image, for its entry point or its volumes, and this scheduler ignores images"
		echo none >"$_state/run.$_name"; _on_agent "${@:2}"
	fi
	[ "$_make_dir" ] && mkdir -p "$_local/$_box.root" && _bind "$_local/$_box.root" "$_dir"
	[ "$SUBSTORM_SHARED_DIR" ] && _share "$SUBSTORM_SHARED_DIR"
	_share "$PWD"
	[[ $_runtime == apptainer || ! -d /dev/shm ]] || _share /dev/shm
	_env+=("SUBSTORM_PROCESS_ID=$_mark")
	_enlist
	if [ "$_runtime" = apptainer ]; then _with_apptainer "$@"; else _with_engine "$@"; fi
}

# _unstarted succeeds if the exit code is the runtime's own. A program can exit with the same numbers, so it needs proof.
# Apptainer and Podman write the first process's id to _pids before that runs.
_unstarted() {
	[ -e "$_room" ] || return
	if [ "$_runtime" = docker ]; then _docker_unstarted; else [[ -e $_pids && ! -s $_pids ]]; fi
}

# _judge looks at a container that has ended by itself. If the runtime could not start it, the next one gets a turn.
_judge() {
	[[ $_runtime == docker && $_code == 137 && $(_inspect OOMKilled) == true ]] && _refuse -1200 "Docker ended process $_name for using more than the task's memory"
	_unstarted || return
	sleep .1; _why=$(_tail=2000 _output | _cause)
	case $_why in
	*'exec: '*'permission denied'* | *'exec: '*'is a directory'*) _code=126; return;;
	*'exec: '* | *'executable file'*) _code=127; return;;
	esac
	# The command has not run, so its start is taken out of the record.
	_recall; _note Waiting $((_runs-1)) - - "$_gave"
	case $_why in
	*'image not known'* | *[Nn]'o such image'*) [ "$_hasty" ] && { _hasty='' _code=0 _again=0; return; };;
	# Only Podman refuses to make a working directory.
	*workdir*'does not exist'*) [ "$_make_dir" ] || { _say "starting again, with an empty directory there" 2>&7; _make_dir=1 _code=0 _again=0; return; };;
	esac
	_line=
	for _one in $_runtimes; do [ "$_one" != "$_runtime" ] && hash "$_one" && _line+=" $_one"; done
	_runtimes=$_line _failure=${_failure:-"$_runtime cannot start process $_name in its image on $SUBSTORM_HOST: ${_why#substorm: }"}
	if [ "$_runtimes" ]; then _code=0 _again=0; else _refuse -354 "$_failure"; fi
}

# While a container exists, only its own processes are the family. Podman gives them a group of their
# own. Apptainer leaves them in its client's, which can be signalled only once the client has gone.
_leave() {
	_runtime=; read -r _runtime <"$_state/run.$_name"
	[[ ! $_runtime || $_runtime == none ]] && return
	case $_runtime,$_stop$_sick in
	podman,*) read -r _group <"$_pids";;
	apptainer,) ;;
	*) _group=; read -r _found <"$_pids";;
	esac
	[ "$_stop$_sick" ] || ((!_code)) || _judge
}

# Where the container's processes cannot be seen, or have yet to start, the client passes the signal on.
_terminate() {
	[ "$_runtime" = docker ] && _terminate_docker && return
	_signal TERM; [ "$_found" ] || { _found=$_pid; kill "$_pid"; }
}

# A wrapper that was killed leaves its container to its guard, which the task may not outlast.
_recover() {
	for _note in "$_local/${_box%-*}"-*.box; do
		_value=; read -r _maker _ _value _ <"$_note"
		[ "$_value" = "$_mark" ] || continue
		_note=${_note##*/}; _group='' _found='' _kill; _discard "$_maker" "${_note%.box}"
	done 2>/dev/null
}

_remove() {
	read -r _runtime _ <"$_local/$_box.box" || return
	# The client may still be making the container.
	for ((_n=40; _n; _n--)); do kill -0 "$_pid" || break; _scan && _kill; sleep .05; done
	for _group in "$_pid" $(<"$_pids"); do ! kill -0 -- "-$_group" || _kill; done
	_discard "$_runtime" "$_box"
}
