# shellcheck shell=bash
# Sets _state, the directory that a task's wrappers share. It lies beside the sandbox, where no command
# that cleans up finds it. In an image of Mesos's that may be out of reach, and then it is in the sandbox.
_state=${PWD%/*}/.substorm; [[ -d $_state || -w .. ]] || _state=$PWD/.substorm
