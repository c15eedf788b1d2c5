# shellcheck shell=bash disable=SC2154
# Places the files that are too many to list in the job.
#
# Given: _list, the SHA-256 of their index.
_write "$_list" "$_state/index"
while IFS='' LC_ALL=C read -r -d '' _entry; do
	_place "${_entry:0:64}" "${_entry:64:1}" "${_entry:65}"
done <"$_state/index"
