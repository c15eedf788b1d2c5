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
	_bind "$1${2:+/$2}" "$3" "$4"
}
