# shellcheck shell=bash disable=SC2154,SC2034
# Finds a container runtime that has an image, or can pull it.
#
# Given: home.sh; unpack.sh, for Apptainer; _runtimes, those to try in order; _site, the operator's variables.
_site=("HOME=$_home" "${_site[@]}")
# The embedded scheduler sets this when it is told to run commands on the machine itself.
[ "$SUBSTORM_IGNORE_IMAGES" ] && _runtimes=none

_engine() { env "${_site[@]}" "$_runtime" "$@" 4>&-; }

# _cause picks the line that says why a runtime failed.
_cause() { grep -aEv '^(Run|See) .*--help|no logs from conmon|^$' | tail -n 1; }

# _stored succeeds if a runtime has the image already, and leaves its name in _runtime.
_stored() {
	for _runtime in $_runtimes; do
		hash "$_runtime" 2>/dev/null || continue
		[[ ! $_fresh || -e $_fresh.$_runtime ]] || continue
		if [ "$_runtime" = apptainer ]; then _unpacked; else _engine_has; fi && return
	done
	return 1
}

# _engine_has sets _stored_as. Podman would take a short name for an image of any registry, so it is asked for the full
# name, and for one that was built on the agent. Asking takes a third as long as starting a container, so with _hasty
# a note that the engine had the image will do.
_engine_has() {
	_note=$_local/${_tag##*/}.$_runtime
	[[ $_hasty && ! $_fresh && -e $_note ]] && read -r _stored_as _rest <"$_note" && [ "$_rest" = "${_site[*]}" ] && return
	for _stored_as in "$_source" "localhost/$_image"; do
		_engine image inspect "$_stored_as" &>/dev/null && { echo "$_stored_as ${_site[*]}" >"$_note"; return 0; }
		[[ $_source == docker.io/* ]] || break
	done
	rm -f "$_note"; return 1
}

_pull() {
	# Apptainer and Docker speak plain HTTP to a registry on the agent itself.
	case $_runtime,$_source in
	apptainer,*) _unpack;;
	podman,localhost[:/]* | podman,127.*) _engine pull -q --tls-verify=false "$_source";;
	*) _engine pull -q "$_source";;
	esac
}

# _obtain IMAGE SOURCE KEY [WHEN] sets _runtime, or fails the task. SOURCE is the image's full name, and KEY a hash of that.
# WHEN is "never", or names the work for which the image must have been pulled anew. A file that starts with _fresh says that it has.
_obtain() {
	_image=$1 _source=$2 _tag=$_cache/images/$3-$HOSTTYPE _runtime=none _fresh=
	[ "$_runtimes" = none ] && return
	[[ ! $4 || $4 == never ]] || _fresh=$_local/$3.$4
	_own_places; _stored && return
	if [ "$4" = never ]; then
		[ "$_failure" ] && _abandon -354 "$_failure"
		_abandon -350 "$USER does not have $1 on $SUBSTORM_HOST, and its imagePullPolicy is Never"
	fi
	_doing "pulling $1"; _lock "$3"
	if ! _stored; then
		_pull_with_any; _stored_as=$_source
		[ "$_runtime" = apptainer ] && _unpacked
		[ "$_fresh" ] && : >"$_fresh.$_runtime"
	fi
	exec 4>&-; _doing ''
}

# Each runtime has logins of its own, so one may get what another is refused.
_pull_with_any() {
	_code=-353 _problem="$SUBSTORM_HOST has no container runtime that works for $USER, and $_image needs one:"
	for _runtime in $_runtimes; do
		hash "$_runtime" 2>/dev/null || { ((_code==-353)) && _problem+=" $_runtime is not on the PATH;"; continue; }
		_why=$(_pull 2>&1) && return
		_why=$(printf '%s\n' "$_why" | _cause)
		case $_why in
		*'ermission denied'*) _n=-352;;
		*[Uu]nauthorized* | *UNAUTHORIZED* | *denied* | *DENIED* | *Forbidden* | *'authentication required'* | *'auth credentials'*) _n=-351;;
		*'manifest unknown'* | *_UNKNOWN* | *'name unknown'* | *'404 Not Found'* | *'StatusCode: 404'* | *': not found') _n=-350;;
		*) _n=-352;;
		esac
		if ! _engine "$([ "$_runtime" = apptainer ] && echo buildcfg || echo info)" &>/dev/null; then
			((_code==-353)) && _problem+=" $_runtime says: ${_why:0:250};"
		elif ((_code<-351 && _n>_code)); then
			_code=$_n _problem="$_runtime cannot pull $_image for $USER on $SUBSTORM_HOST: $_why;"
		fi
	done
	# A runtime that had the image has already failed to start it.
	[ "$_failure" ] && _abandon -354 "$_failure"
	((_code==-353)) && _problem+=" install one on the agent, choose another container runtime, or ignore images"
	_abandon "$_code" "${_problem%;}"
}
