# shellcheck shell=bash disable=SC2154
# _source PATH NAME PREFIX OPTIONAL reads a source of envFrom: a file, or without a NAME a directory of them.
#
# Given: _owned, a pattern for the names that bash keeps for itself.
_source() {
	[[ ! -e $1 && $4 ]] && return
	[ -r "$1" ] || _abandon -360 "process $_name takes variables from $1, which is missing or closed to $USER on $SUBSTORM_HOST"
	[ "$2" ] && { _read "$2" "$1"; return; }
	[ -d "$1" ] || _abandon -360 "process $_name takes variables from the files in $1, which is no directory on $SUBSTORM_HOST"
	for _file in "$1"/*; do
		_key=$3${_file##*/}
		[ -f "$_file" ] || continue
		if [[ $_key == [0-9]* || $_key == *[!A-Za-z0-9_]* || $_key =~ $_owned ]]; then
			_say "envFrom: $_file is left out, because a variable with a secret needs a name that bash can export"
		else
			_read "$_key" "$_file"
		fi
	done
}
