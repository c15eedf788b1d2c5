# shellcheck shell=bash disable=SC2154
# _volume SOURCE SUBPATH TARGET READONLY MISSING mounts a volume. MISSING is make, skip or fail.
_volume() {
	[ -e "$1" ] || case $5 in
	skip) return;;
	make) mkdir -p "$1";;
	esac
	[ -e "$1" ] || _abandon -360 "the volume at $3 needs $1, which is missing or closed to $USER on $SUBSTORM_HOST"
	# A variable may have filled in the sub-path.
	[[ /$2/ != */../* ]] || _abandon -360 "the subPath $2 leaves the volume at $3"
	[ -e "$1${2:+/$2}" ] || mkdir -p "$1/$2" || _abandon -360 "the volume at $3 needs $1/$2, which is missing and cannot be made on $SUBSTORM_HOST"
	set -- "$1${2:+/$2}" "$3" "$4"
	# A rootless runtime may be unable to make a mount point in another volume.
	for ((_n=0; _n<${#_writable[@]}; _n+=2)); do
		[[ -d $1 && $2 == "${_writable[_n+1]}"/* ]] && mkdir -p "${_writable[_n]}${2#"${_writable[_n+1]}"}" 2>/dev/null
	done
	[ "$3" ] || _writable+=("$1" "$2")
	_bind "$@"
}
