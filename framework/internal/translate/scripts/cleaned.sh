# shellcheck shell=bash disable=SC2154
# Fails a task whose other processes would go wrong without the state that this one has removed.
_cleaned() {
	((_code)) || _refuse -362 "process $_name removed $_state, which the task's other processes need"
}
