#!/bin/sh
# substorm-rsh WORKER WORDS... is what mpirun calls in place of ssh. It hands the call to
# remote_start.py on the agent, through pipes, so that the command is in no file that others can read.
PATH=$PATH:/usr/bin:/bin
mpi=$SUBSTORM_SANDBOX/.mpi
fail() {
  echo "substorm-rsh: $1" >&2
  exit 255
}

[ -p "$mpi/calls" ] || fail "works only in a launcher, while its process mpi_relay runs"
call=$(mktemp -d "$mpi/call.XXXXXX") || exit 255
mkfifo "$call/request" "$call/out" "$call/err" "$call/exit" || exit 255
echo "${call##*/}" >"$mpi/calls"
printf '%s\0' "$(cd "$SUBSTORM_SANDBOX" && pwd -P)" "$(pwd -P)" "$@" >"$call/request"
exec 3<"$call/out" 4<"$call/err" 5<"$call/exit"

cat <&4 >&2 &
cat <&3
wait
read -r code <&5 || fail "lost the connection to the process mpi_relay"
exit "$code"
