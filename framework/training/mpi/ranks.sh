# shellcheck shell=sh
# A worker's process for ranks. It runs each command that remote_start.py, on the agent, has accepted.
mpi=$SUBSTORM_SANDBOX/.mpi
# Open MPI's daemon looks for the remote start, though it never calls it.
export PATH="$mpi/bin:$PATH"
# Apptainer gives each container a user namespace, so UCX cannot reach into another worker on this host.
[ -z "${APPTAINER_CONTAINER-}" ] || export UCX_POSIX_USE_PROC_LINK="${UCX_POSIX_USE_PROC_LINK-n}" UCX_TLS="${UCX_TLS-^cma}"
shell=$(command -v bash) || shell=/bin/sh

# tool runs a standard program, which the user's PATH may lack.
tool() { PATH=$PATH:/usr/bin:/bin command "$@"; }

run() {
  text=$(tool cat "$1/request") || exit
  exec >"$1/out" 2>"$1/err" 3>"$1/exit"
  # Open MPI names its files by host and local rank, so two workers on one host would share them.
  scratch=$(tool mktemp -d /dev/shm/substorm-mpi-XXXXXX 2>/dev/null || tool mktemp -d) || exit
  trap 'tool rm -rf "$scratch"' EXIT
  trap 'exit 143' TERM
  for setting in OMPI_MCA_orte_tmpdir_base PRTE_MCA_prte_tmpdir_base OMPI_MCA_btl_vader_backing_directory \
    OMPI_MCA_osc_rdma_backing_directory OMPI_MCA_osc_sm_backing_directory OMPI_MCA_osc_ucx_backing_directory; do
    eval "export $setting=\"\${$setting-\$scratch}\""
  done
  "$shell" -c "$text" 3>&-
  echo "$?" >&3
}

tool mkfifo -m 600 "$mpi/commands" 2>/dev/null
[ -p "$mpi/commands" ] || {
  echo "substorm-rsh: cannot make a pipe in the sandbox; an MPI worker needs mkfifo" >&2
  exit 1
}
exec 3<>"$mpi/commands"
while read -r call <&3; do
  run "$mpi/$call" 3<&- </dev/null &
done
