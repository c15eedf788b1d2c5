#!/bin/sh
# Sets up a launcher's process for MPI, where that process runs.
#
#   launch.sh --path             prints the PATH for a script
#   launch.sh --run COMMAND...   runs a command with that PATH
#   launch.sh --hydra NAME...    only writes MPICH's settings, for a process that will also have these variables
#
# That PATH leads a script's calls of mpirun back here, by links.
# The script goes by its own path, since its caller may have cleared the variables.
_mpi=${0%/*}
_mpi=${_mpi%/links}
_mpiruns="mpirun mpiexec mpirun.openmpi mpiexec.openmpi mpirun.mpich mpiexec.mpich mpiexec.hydra"

# tool runs a standard program, which the user's PATH may lack.
tool() { PATH=$PATH:/usr/bin:/bin command "$@"; }

# configure_hydra gives MPICH an address that resolves, and keeps it from copying the launcher's identity over the workers'.
configure_hydra() {
  _copied=$(
    for _name; do
      case $_name in *[!A-Za-z0-9_]*) ;; *) eval "export $_name=\"\${$_name-}\"" ;; esac
    done
    tool env | while IFS='=' read -r _name _; do
      case $_name in
      '' | [0-9]* | *[!A-Za-z0-9_]*) ;;
      FC_* | PORT_* | SUBSTORM_HOST | SUBSTORM_SANDBOX | K_MPI_JOB_ROLE | HOME | HOSTNAME | PWD | CUDA_VISIBLE_DEVICES) ;;
      # A line within a value can look like a name.
      *) eval "[ -z \"\${$_name+set}\" ]" || printf '%s,' "$_name" ;;
      esac
    done
  )
  # A second line would stand for a second program.
  echo "-localhost $SUBSTORM_HOST -genvlist ${_copied%,}" >"$_mpi/hydra.conf.$$" && tool mv -f "$_mpi/hydra.conf.$$" "$_mpi/hydra.conf"
}

link_mpiruns() {
  tool mkdir -p "$_mpi/links"
  for _name in $_mpiruns; do
    # Another process may have made the link.
    ! command -v "$_name" >/dev/null || tool ln -s ../launch.sh "$_mpi/links/$_name" 2>/dev/null
  done
}

run_mpirun() {
  case ${2-} in
  '' | -V | -version | --version | -h | -help | --help | -info | --info) exec "$@" ;;
  esac
  : >"$_mpi/mpirun-called"
  case $(pwd -P)/ in
  "$(cd "$_mpi/.." && pwd -P)"/*) [ -d /proc/self/cwd ] || exec "$@" ;;
  *) exec "$@" ;;
  esac
  # mpirun starts ranks in $PWD. No other host has this sandbox, but this path means each daemon's own.
  export PWD=/proc/self/cwd
  _program=$(command -v "$1")
  [ -x "${_program%/*}/prterun" ] || exec "$@"
  run_open_mpi_5 "$@"
}

# Open MPI 5 ignores $PWD, so each program on its command line is given the directory, unless the user names one.
run_open_mpi_5() {
  for _word; do
    case $_word in -wdir | --wdir | -wd | --wd | --wdir=* | --set-cwd-to-session-dir | --app) exec "$@" ;; esac
  done
  _first=1
  for _word; do
    shift
    set -- "$@" "$_word"
    if [ "$_first" ] || [ "$_word" = : ]; then set -- "$@" -wdir "$PWD"; fi
    _first=
  done
  exec "$@"
}

# Called by a link, it leaves the links out of the PATH and runs the real program.
if [ "${0##*/}" != launch.sh ]; then
  _rest=:$PATH:
  while case $_rest in *":$_mpi/links:"*) ;; *) false ;; esac do
    _rest=${_rest%%":$_mpi/links:"*}:${_rest#*":$_mpi/links:"}
  done
  _rest=${_rest#:}
  PATH=${_rest%:}
  configure_hydra
  run_mpirun "${0##*/}" "$@"
fi

_mode=$1
shift
if [ "$_mode" = --hydra ]; then
  configure_hydra "$@"
  exit
fi
configure_hydra
export PATH="$_mpi/bin:$PATH"
for _name in $_mpiruns; do
  [ "$_mode" = --run ] && [ "${1##*/}" = "$_name" ] && run_mpirun "$@"
done
link_mpiruns
PATH=$_mpi/links:$PATH
[ "$_mode" != --run ] || exec "$@"
printf '%s\n' "$PATH"
