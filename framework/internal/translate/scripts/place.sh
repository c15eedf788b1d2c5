# shellcheck shell=bash
# _place SOURCE MODE PATH makes a file, with the _write of embed.sh or stream.sh.
# MODE is x or -, and PATH starts with "./".
_place() {
	{ [ -d "${3%/*}" ] || mkdir -p "${3%/*}"; } && { [ ! -e "$3" ] || rm -f "$3"; } && : >"$3" && _write "$1" "$3" &&
		{ [ "$2" = - ] || chmod +x "$3"; } && return
	_fail 1 "cannot write $3"
}
