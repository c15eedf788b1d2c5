# shellcheck shell=bash disable=SC2154
# _doing TEXT says what keeps the task from starting. An empty text takes that back.
_doing() { printf %s "${1:+$1$'\n'}" >.substorm/activity; } 2>/dev/null
