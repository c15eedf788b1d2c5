# shellcheck shell=bash disable=SC2154,SC1091
# Gets the addresses of the task roles that the task depends on, where there is no gang to wait for.
# A task may depend on a role only to start after it, and so it starts even if it gets no answer.
#
# Given: activity.sh; _timeout, in seconds; _at_launch, which prints the addresses that the job carries, or fails.
. ask.sh

# _answers is quick to fail where a firewall drops the connection, which bash would try for minutes, or the controller is suspended.
_answers() {
	# shellcheck disable=SC2016
	timeout 3 "$BASH" -c 'exec 3<>"/dev/tcp/$0/$1"; printf "GET / HTTP/1.0\r\n\r\n" >&3; read -r <&3' "$_host" "$_port" 2>/dev/null
	case $? in 124|143) echo no reply; return 1;; esac
}

_end=$((SECONDS+_timeout)) _tries=0 _said='' _role=
until _asked=$SECONDS; _why=$(_answers && _ask "try=$_tries&now=$_role" 2>&1); do
	_code=$?
	if ((_code==1)); then
		_why=$(_unreachable)
		_at_launch >"$_state/barrier" && { _say "using the addresses that were known at the launch: $_why"; break; }
	fi
	if ((SECONDS>_end)); then
		[[ $_code == 201 && ! $_role ]] || { _say "starting without the addresses of the task roles in dependsOn: $_why"; : >"$_state/barrier"; break; }
		_role=$FC_TASKROLE_NAME
	fi
	[ "$_why" = "$_said" ] || { _say "waiting for addresses: $_why"; _doing "waiting for addresses: $_why"; }
	_said=$_why _tries=$((_tries+1))
	((SECONDS>_asked)) || sleep 1
done
_doing ''
_take <"$_state/barrier"
