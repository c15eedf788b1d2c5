# shellcheck shell=bash disable=SC2154,SC2034,SC2317,SC2329
# Runs a check in the container of its process.
#
# Given: container.sh and watch.sh.
_running() {
	read -r _runtime <"$_state/run.$_name"
	case $_runtime in
	none) ;;
	apptainer) read -r _target <"$_pids";;
	*) [ "$(_inspect Running)" = true ];;
	esac
}

_in_container() {
	case $_runtime in
	none) _on_agent "$@";;
	apptainer)
		# Apptainer has no command for this.
		_words=("$(type -P nsenter)" -t "$_target" -U -m -r -w --preserve-credentials --)
		[ "${_words[0]}" ] || _fail 127 "a check in a container of Apptainer's needs nsenter on the agent"
		# shellcheck disable=SC1091 # unpack.sh has written the image's variables there.
		source "$(<"$_pids.image")/.singularity.d/env/11-substorm.sh"
		_become "${_env[@]}" "SUBSTORM_PROCESS_ID=$_mark" "${_words[@]}" "$@";;
	*) _secret=(); _become "${_site[@]}" "$_runtime" exec -e "SUBSTORM_PROCESS_ID=$_mark" "$_box" "$@";;
	esac
}
