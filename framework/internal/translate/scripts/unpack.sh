# shellcheck shell=bash disable=SC2154
# Apptainer would unpack an image for every run, so it is kept unpacked, in _root. Each version of a tag has
# its own, since containers may still run in an older one, and _tag.now names the latest.
_unpacked() { [ -e "$_tag.now" ] && _root=$_tag-$(<"$_tag.now") && [ -e "$_root.dir" ]; }

# Apptainer forgets the image's directory, which is kept in _root.dir. The hook is the last thing that it runs before the command.
_unpack() {
	_new=$_tag.$SUBSTORM_HOST; chmod -R u+rwX "$_new" 2>/dev/null; rm -rf "$_new"; mkdir -p "$_new/tmp" || return
	_site+=("APPTAINER_CACHEDIR=$_new" "APPTAINER_TMPDIR=$_new/tmp")
	if _engine -q build --fix-perms --sandbox "$_new/root" "docker://$_source"; then
		_blobs=$_new/cache/blob _pattern='sha256:([0-9a-f]{64})' _json=$(<"$_new/cache/blob/index.json")
		# The index names the manifest, and the manifest names the configuration.
		for _ in 1 2; do [[ ${_json#*\"config\"} =~ $_pattern ]] && _json=$(<"$_blobs/blobs/sha256/${BASH_REMATCH[1]}"); done
		_version=${BASH_REMATCH[1]:0:16}; _root=$_tag-$_version; echo "$_version" >"$_new/now"
		_json=${_json#*\"config\"} _line=$_new/root/.singularity.d/env
		_string '"WorkingDir": *' "$_json"; printf %s "${_value:-/}" >"$_new/dir"
		# shellcheck disable=SC2016 # Apptainer expands this.
		echo 'eval "$SUBSTORM_HOOK"' >"$_line/zz-substorm.sh" && : >"$_line/10-docker2singularity.sh" && _variables >"$_line/11-substorm.sh" &&
			{ [ -d "$_root" ] || mv "$_new/root" "$_root"; } && mv "$_new/dir" "$_root.dir" && mv "$_new/now" "$_tag.now"
	else
		false
	fi
	set -- $?; rm -rf "$_new"; return "$1"
}

# _string BEFORE JSON sets _value to the first string that follows a pattern, and _rest to what follows that string.
_string() {
	_value='' _pattern=$1'"(([^"\\]|\\.)*)"(.*)'
	[[ $2 =~ $_pattern ]] || return
	_rest=${BASH_REMATCH[3]}; LC_ALL=C.UTF-8 printf -v _value %b "${BASH_REMATCH[1]//\\\"/\"}"
} 2>/dev/null

# _variables prints a script that sets the image's variables. Apptainer's own misquotes some text, and adds to the PATH.
_variables() {
	_rest=${_json#*\"Env\":} _one="'\"'\"'"
	while _string '^[[:space:]]*[[,][[:space:]]*' "$_rest"; do
		[[ $_value =~ ^[A-Za-z_][A-Za-z0-9_]*= && $_value != [UG]ID=* ]] || continue
		_line=${_value#*=}; printf "export %s='%s'\n" "${_value%%=*}" "${_line//\'/"$_one"}"
	done
}
