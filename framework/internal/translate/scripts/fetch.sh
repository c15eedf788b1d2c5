# shellcheck shell=bash disable=SC2154
# Downloads what a task lists under fetch. Mesos's fetcher would leave the files to root, and gives up after a minute.
#
# Given: home.sh, if anything is cached; _site, the operator's variables.

# _step TEXT COMMAND... runs a step of the fetch of _uri, and fails the task with what it printed.
_step() {
	_why=$("${@:2}" 2>&1 4>&-) && return
	hash "$2" 2>/dev/null || _why="the agent has no $2"
	_abandon -361 "cannot $1 $_shown on $SUBSTORM_HOST: ${_why##*$'\n'}"
}

# _fetch URI NAME [SHOWN] begins with one file, which goes to _path. SHOWN is the URI without its secrets.
_fetch() { _uri=$1 _shown=${3:-$1} _path=./$2; _doing "fetching $2"; _step fetch mkdir -p "${_path%/*}"; }

_copy_from() { _step fetch cp -f "$1" "$_path"; }

# _download FILE OPTION... gives up on a server that sends nothing for five minutes.
# The address may hold a token, so it is no argument. A proxy could read a password that TLS does not cover.
_download() {
	[[ $_shown == *://...@* && $_shown != https:* ]] && set -- "$@" --noproxy '*'
	_step fetch env "${_site[@]}" curl -fsSLg --retry 3 --connect-timeout 60 --speed-time 300 -o "$@" -K - < <(printf 'url=%s\n' "${_uri// /%20}")
}

# _download_cached KEY asks the server only for a file that is newer than the user's copy. Copies that nobody uses go after a week.
_download_cached() {
	_own_places; _lock "$1"; _file=$_cache/fetch/$1; mkdir -p "$_file"; touch "$_file"
	find "$_cache/fetch" -mindepth 1 -maxdepth 1 -mtime +7 -exec rm -rf {} +
	set -- "$_file/new.$SUBSTORM_HOST"; rm -f "$1"
	if [ -e "$_file/data" ]; then _download "$1" -R -z "$_file/data" -w '%{http_code}'; else _download "$1" -R; fi
	[[ $_why == *304 || ! -e $1 ]] || mv "$1" "$_file/data"
	_copy_from "$_file/data"; exec 4>&-
}
