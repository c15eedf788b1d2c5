# shellcheck shell=bash disable=SC2154
# _is_last succeeds if the process gets no other run after a failure of this one.
_is_last() { ((_limit==1)) || [ -e "$_state/failed$((_limit-1)).$_name" ]; }
