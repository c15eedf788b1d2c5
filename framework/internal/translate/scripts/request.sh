# shellcheck shell=bash disable=SC2154
# Asks the controller.
#
# Given: its _host and _port; _patience, the seconds that a reply may take.

# macOS has no timeout, but its controller is on the same machine.
_copy=(timeout --foreground "$_patience" cat); "${_copy[@]}" /dev/null 2>/dev/null || _copy=(cat)
_advice='it must be running, and agents must reach the address that it advertises'

# _give_up CODE TEXT fails the task with a code that the retry policy knows. Package report looks for these first words.
_give_up() { _abandon "$1" "substorm: not started: $2"; }

# _request PATH FILE puts the reply's body in FILE and sets _status and _length, or prints why it failed.
_request() {
	# The cause ends bash's first line. For a name that does not resolve, its second says only "Invalid argument".
	{ exec 3<>"/dev/tcp/$_host/$_port"; } 2>"$2" || { read -r _line <"$2"; echo "${_line##*: }"; return 1; }
	printf 'GET %s HTTP/1.0\r\n\r\n' "$1" >&3
	read -r -t 60 _ _status _ <&3 || { echo no reply; return 1; }
	_length=
	while read -r -t 60 _key _line <&3 && ((${#_key}>1)); do [ "$_key" != Content-Length: ] || _length=${_line%?}; done
	"${_copy[@]}" <&3 >"$2" || :
}
