# shellcheck shell=bash disable=SC2154
# Fails a task whose other processes would go wrong without the state that this one has removed.
_cleaned() {
	((_code)) || _refuse -362 "process $_name removed .logs from the sandbox, and the task's other processes need what is there; spare it, as git clean -e .logs does"
}
