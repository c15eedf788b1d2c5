# shellcheck shell=bash disable=SC2154
# Works out how the task's other processes ended, for a final one.
#
# Given: _state; _ends, the processes whose success is the task's.
_outcome=0
for _one in $_ends; do [ -e "$_state/ok.$_one" ] || _outcome=143; done
if [ -e "$_state/report" ]; then
	read -r _line _ <"$_state/report"
	[[ $_line == exit=* ]] && _outcome=${_line#exit=} || _outcome=-330
fi
