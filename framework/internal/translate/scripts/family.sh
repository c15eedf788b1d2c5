# shellcheck shell=bash disable=SC2154,SC2086,SC2046,SC2015,SC2231
# Finds and signals a run's family: the process group _group, all that carry _mark in their
# environment, and the descendants of those. _found remembers the ones outside the group.

# _follow PID... sets _found to those that are alive, and their descendants. macOS has no /proc.
_follow() {
	_found=
	for ((; $#; )); do
		_one=$1 _stat=; shift
		read -r _stat </proc/$_one/stat; _stat=${_stat##*) }
		[[ "$_found " != *" $_one "* && $_stat != Z* ]] || continue
		kill -0 $_one || continue
		_found+=" $_one"
		[ -e /proc/$$/task/$$/children ] || set -- "$@" $(pgrep -P $_one)
		for _file in /proc/$_one/task/*/children; do _line=; read -r _line <$_file; set -- "$@" $_line; done
	done
	[[ $_found ]]
}

# A pattern that went on to /environ would have bash look at every process twice before grep does.
_scan() {
	_line=$(set -- /proc/[0-9]*; exec grep -lxzF "SUBSTORM_PROCESS_ID=$_mark" "${@/%//environ}" </dev/null)
	_follow $_found ${_line//[!0-9]/ }
}

# _tally sets _forks to the number of processes and threads that the machine has ever started.
_tally() { while read -r _one _forks && [[ $_one != processes ]]; do :; done </proc/stat; }

# _maybe fails if it can tell, without a look at every process, that none carries the mark. Ids are given out in turn, so
# a family's lie between _pid and this subshell's, unless there have been so many forks that the ids may have come round.
# It cannot stand in for _scan, since it finds threads too. Bash 3.2 has no BASHPID, and so always scans.
_maybe() (
	_n=$_forks; _tally
	((_n && _forks-_n<999 && BASHPID>_pid && BASHPID-_pid<999)) || exit 0
	eval 'exec grep -qsxzF "SUBSTORM_PROCESS_ID=$_mark"' "/proc/{$_pid..$BASHPID}/environ"
)

_alive() { [[ $_group ]] && kill -0 -- -$_group || _follow $_found || { _maybe && _scan; }; }

# _signal NAME sends a signal to each member once.
_signal() {
	_found+=" $_group"; _scan
	for _one in $_found; do
		_stat=; read -r _stat </proc/$_one/stat
		[[ ${_stat##*) } =~ ^.\ [0-9]+\ $_group\  ]] || kill -$1 $_one
	done
	[[ ! $_group ]] || kill -$1 -- -$_group
}

# _settle SECONDS [EARLY] waits for the family to end, and fails if it does not. With EARLY a stop ends the wait.
_settle() {
	_end=$((SECONDS+$1))
	while _alive; do (($1 && SECONDS<=_end)) && [[ ! $2 || ! $_stop ]] || return; sleep .05; done
}

# _kill ends the family by force. A member can fork while it is being found.
_kill() { for _ in 1 2 3; do _signal KILL; _alive || break; done; }

# _spawn FUNCTION OUT ERR starts a family with these descriptors for its output. Its first process is _pid.
_spawn() { _found=; _tally; set -m; (exec >&$2 2>&$3 5>&- 6>&- 7>&- 8>&- 9>&-; "$1") </dev/null & _pid=$! _group=$!; set +m; }
