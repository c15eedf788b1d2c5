# shellcheck shell=bash disable=SC2154
# _http PORT PATH is an HTTP check.
_http() {
	exec 3<>"/dev/tcp/localhost/$1" || exit
	printf 'GET %s HTTP/1.0\r\nHost: localhost:%s\r\n\r\n' "$2" "$1" >&3
	read -r _version _status _reason <&3
	echo "GET $2: ${_version:-no reply} $_status ${_reason%$'\r'}"
	# Let the server finish, or it may log a broken pipe. Bash 3.2 refuses the fraction.
	read -r -t .2 -d '' _ <&3 2>/dev/null
	[[ $_version == HTTP/* && $_status == [23][0-9][0-9]* ]]
}
