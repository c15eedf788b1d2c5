# shellcheck shell=bash disable=SC2154,SC2034,SC2317,SC2329
# Runs a check in the container of its process.
#
# Given: container.sh and watch.sh.
_running() {
	read -r _runtime <"$_state/run.$_name"
	case $_runtime in
	none) ;;
	apptainer) read -r _target <"$_pids" && grep -qxzF "SUBSTORM_PROCESS_ID=$_main" "/proc/$_target/environ";;
	*) [ "$(_inspect Running)" = true ];;
	esac
}

_in_container() {
	case $_runtime in
	none) _on_agent "$@";;
	apptainer)
		# Apptainer has no command for this. The process's own variables include the image's.
		_words=("$(type -P nsenter)" -t "$_target" -U -m -r -w --preserve-credentials --) _env=()
		[ "${_words[0]}" ] || _fail 127 "a check in a container of Apptainer's needs nsenter on the agent"
		while IFS='' LC_ALL=C read -r -d '' _entry; do
			[[ ${_entry%%=*} == *[!A-Za-z0-9_]* || $_entry == [UG]ID=* ]] || _env+=("$_entry")
		done <"/proc/$_target/environ"
		_secret=("${_env[@]}" "${_secret[@]}"); _become "SUBSTORM_PROCESS_ID=$_mark" "${_words[@]}" "$@";;
	*) _secret=(); _become "${_site[@]}" "$_runtime" exec -e "SUBSTORM_PROCESS_ID=$_mark" "$_box" "$@";;
	esac
}
