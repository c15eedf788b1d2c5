# shellcheck shell=bash disable=SC2154
# Makes the directory of a task's volumes in memory. substorm-end removes it, unless the task is killed outright.
# So each wrapper holds a lock on it, and removes those of the user's that nobody has held for an hour.
#
# Given: _memory, the directory.
if [ -d /dev/shm ]; then
	mkdir -m 700 "$_memory"
	[[ -O $_memory && ! -L $_memory ]] && exec 5<"$_memory" || _memory=/dev/null
	flock -s 5; trap 'touch "$_memory"' EXIT
	find /dev/shm -maxdepth 1 -name "substorm-$UID-*" -user "$UID" -mmin +60 -exec flock -n {} rm -rf {} \;
else
	_memory=$_state/memory
fi 2>/dev/null
