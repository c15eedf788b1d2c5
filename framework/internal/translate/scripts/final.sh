# shellcheck shell=bash disable=SC2154
# Ends the wrapper of a final process.
_over() {
	# Thermos overlooks the failure of a final process, so even one that was stopped must leave a report.
	[[ $_code != 0 && $_stop ]] && _stamp && _output | _publish "exit=$_code process=$_name"
	# Thermos would skip the final processes after this one, so substorm-end fails the task when they have run.
	[ ! -e "$_report" ] || exit 0
}
