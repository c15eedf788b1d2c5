# shellcheck shell=bash disable=SC2154
# Apptainer would unpack an image for every run, so it is kept unpacked. Apptainer also forgets the image's
# directory, which is kept in _root.dir. The hook is the last thing that it runs before the command.
_unpack() {
	_new=$_root.$SUBSTORM_HOST; chmod -R u+rwX "$_new" 2>/dev/null; rm -rf "$_new"; mkdir -p "$_new/tmp" || return
	_site+=("APPTAINER_CACHEDIR=$_new" "APPTAINER_TMPDIR=$_new/tmp")
	if _engine -q build --fix-perms --sandbox "$_new/root" "docker://$_source"; then
		_blobs=$_new/cache/blob _pattern='sha256:([0-9a-f]{64})' _json=$(<"$_new/cache/blob/index.json")
		# The index names the manifest, and the manifest names the configuration.
		for _ in 1 2; do [[ ${_json#*\"config\"} =~ $_pattern ]] && _json=$(<"$_blobs/blobs/sha256/${BASH_REMATCH[1]}"); done
		_pattern='"WorkingDir": *"(([^"\\]|\\.)+)"' _value=/
		[[ ${_json#*\"config\"} =~ $_pattern ]] && _value=${BASH_REMATCH[1]}
		# shellcheck disable=SC2016 # Apptainer expands this.
		echo 'eval "$SUBSTORM_HOOK"' >"$_new/root/.singularity.d/env/zz-substorm.sh" && printf %b "${_value//\\\"/\"}" >"$_new/dir" &&
			{ [ -d "$_root" ] || mv "$_new/root" "$_root"; } && mv "$_new/dir" "$_root.dir"
	fi
	rm -rf "$_new"; [ -e "$_root.dir" ]
}
