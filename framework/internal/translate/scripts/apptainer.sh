# shellcheck shell=bash disable=SC2154
# Starts a container with Apptainer. What it writes to its image goes to an overlay on the agent's own disk.
#
# Given: container.sh; _flags_apptainer.
_with_apptainer() {
	_verb=exec _words=() _odd=()
	# It would print every variable and succeed.
	[[ $* == entry && $(<"$_root/.singularity.d/runscript") == *"OCI_ENTRYPOINT=''"?"OCI_CMD=''"* ]] && _fail 255 'the image has no entry point and no command'
	[ "$_dir" ] || _dir=$(<"$_root.dir")
	mkdir -p "$_local/$_box.root/"{upper,work}
	[ -e "$_root$_dir" ] || mkdir -p "$_local/$_box.root/upper$_dir"
	for _entry in "${_env[@]}"; do
		case ${_entry%%=*} in
		HOME) _words+=("APPTAINERENV_SUBSTORM_$_entry");;
		# Apptainer drops or misreads these, so the image's env sets them.
		*[.-]* | [UG]ID | PREPEND_PATH | APPEND_PATH) _odd+=("$_entry");;
		*) _words+=("APPTAINERENV_$_entry");;
		esac
	done
	echo "$_root" >"$_pids.image"; _bind "$_pids" /.singularity.d/pid
	_secret=("${_secret[@]/#/APPTAINERENV_}")
	# shellcheck disable=SC2016 # The hook runs in the container. Its first line shows that the command was reached.
	_hook='echo $$ >/.singularity.d/pid; export HOME="$SUBSTORM_HOME"; unset SUBSTORM_HOME SUBSTORM_HOOK'
	# shellcheck disable=SC2016
	[ "$1" = entry ] || _hook+='; type -p "$1" >/dev/null || { echo "substorm: $1: no such program in the image" >&2; [ -e "$1" ] && exit 126; exit 127; }'
	if ((${#_odd[@]})); then
		[[ -e $_root/usr/bin/env || -L $_root/usr/bin/env || -e $_root/bin/env || -L $_root/bin/env ]] ||
			_fail 255 "it can set the variable ${_odd[0]%%=*} only in an image that has the program env"
		[ "$1" = entry ] && _odd+=(/.singularity.d/runscript)
		set -- command env "${_odd[@]}" "${@:2}"
	fi
	[ "$1" = entry ] && _verb=run
	_become "${_site[@]}" "${_words[@]}" "APPTAINERENV_SUBSTORM_HOOK=$_hook" \
		apptainer -s "$_verb" --userns --cleanenv --no-eval --no-mount home,tmp,cwd --overlay "$_local/$_box.root" \
		--cwd "$_dir" "${_flags_apptainer[@]}" "${_mounts[@]}" "$_root" "${@:2}"
}
