# shellcheck shell=bash disable=SC2154,SC2317,SC2329,SC2034,SC2030,SC2031
# Runs one of the user's processes, and hands its outcome to the health check. docs/tasks.md has the model.
#
# Given: begin.sh; _run, which ends by executing the command; _kind, which is ordinary, ephemeral or final;
# _grace, in seconds; _pause, for a daemon, between two runs; _all, the names of the task's processes.
mkdir -p "$_state" .substorm || [[ -d $_state ]] || exit
for _one in $_all; do [[ -e $_state/room.$_one ]] || printf %4096s '' 1<>"$_state/room.$_one"; done

# Thermos takes this shell's death by a signal for a loss, and starts it again without counting that.
# What the killed one has left is older than this one, so it must be looked for among all processes.
[[ -s $_state/in.$_name ]] && _maybe() { :; } && _run() { _recover; _fail 137 'its wrapper was killed'; }
echo >"$_state/in.$_name"

# The guard is outside Thermos's group and tree. It is told each run's first process, and an empty line after
# the run, so that even SIGKILL of this shell leaks nothing. In a function, bash 3.2 would leak an end of these pipes.
exec 9> >(set -m; {
	trap '' TERM; while read -r _line; do _pid=$_line; done
	[[ ! $_pid ]] || { _group=$_pid; _kill; _remove; _mark+=/check; _kill; }
} <&0 &>/dev/null &)

# Output goes through pipes, because opening /dev/stderr would erase a file. A full disk loses text, but ends no program.
# Many a stream stays empty, so cat starts only when its first byte has come. read gives nothing for a NUL.
_relay() {
	# If these stood on the call, bash would keep copies, and the guard would not see its pipe end.
	exec 2>/dev/null 5>&- 6>&- 9>&-
	trap '' TERM; LC_ALL=C read -rn1 -d '' || exit
	printf %s "$REPLY"; [[ $REPLY ]] || printf '\0'; until cat; do :; done
}
exec 6> >(_relay); _relays=$!
exec 7> >(_relay >&2); _relays+=" $!"
# Otherwise bash would note in the log that a signal ended the command.
exec 8>&2 2>/dev/null

_flush() {
	exec 6>&- 7>&-
	for _one in $_relays; do for ((_n=900; _n; _n--)); do kill -0 "$_one" || break; sleep .002; done; done
}

# _output prints the end of both logs of this run.
_output() {
	_n=0; while [[ -d .logs/$_name/$((_n+1)) ]]; do ((++_n)); done
	set -- ".logs/$_name/$_n/std"
	tail -c "$_tail" "$1out"; ((_tail)) && [[ -s $1err && $(tail -c 1 "$1out") ]] && echo
	tail -c "$_tail" "$1err"
}

# _halt stops the run. The processes that it has to outlast share its grace, and it gets a second at least.
_halt() {
	_last=$((SECONDS+_grace)); _outlast
	_terminate; _settle $((_last>SECONDS ? _last-SECONDS : _grace>0)) || _kill
}

# _lost counts a failed run, and succeeds if it is the last that is allowed.
_lost() { _spent || return 1; : >"$_state/over.$_name"; [[ $_kind != ephemeral ]]; }

_code=143
until [[ $_stop ]]; do
	_again=$_pause _sick=; : >"$_state/run.$_name"
	_spawn _run 6 7; echo "$_pid" >&9; _started
	[[ $_stop ]] || wait "$_pid"; _code=$?
	((_code)) && _stamp && _again=
	_ended
	[[ -e $_room ]] || { mkdir -p "$_state"; : >"$_room"; _cleaned; }
	if [[ $_stop$_sick ]]; then
		_halt; _code=143; _lost
	else
		# The relays can then end while the family is looked for, which spares _flush a sleep. Messages go straight to the log.
		[[ $_again ]] || exec 6>&- 7>&8
		# A failure is reported early, since the task's peers may fail because of it.
		if ((_code)) && _lost; then
			_settle 1 && _flush; _output | _publish "exit=$_code process=$_name"
		fi
		if ! _settle 5 early; then
			[[ $_stop ]] || _say "stopping what is left of $_name, 5 s after its command ended" 2>&7
			_signal TERM; _settle $((_stop ? _grace : 2)) || _kill
		fi
	fi
	_remove; _removed; echo >&9
	_enough && break
done
_flush
: >"$_state/in.$_name"
((_code)) || : >"$_state/ok.$_name"
_over
[[ -e $_report ]] || exit "$_code"

# The observer serves only what is in the sandbox.
mkdir -p .substorm; ln "$_report" .substorm/report
# Stay until the check has failed the task. Otherwise it would end as "Task failed."
trap 'exit 1' TERM
[[ $_stop ]] || { sleep 300 9>&- & wait $!; }
exit 1
