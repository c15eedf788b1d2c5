# shellcheck shell=bash disable=SC2154,SC1091
# Gets the addresses of the task roles that the task depends on, where there is no gang to wait for.
# A task may depend on a role only to start after it, and so it starts even if it gets no answer.
#
# Given: activity.sh; _timeout, in seconds.
. ask.sh

_end=$((SECONDS+_timeout)) _tries=0 _said='' _role=
until _asked=$SECONDS; _why=$(_ask "try=$_tries&now=$_role" 2>&1); do
	_code=$?
	((_code!=1)) || _why=$(_unreachable)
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
