# shellcheck shell=bash
# One of two tasks. Each writes a file in DIR and removes the other's, within PATIENCE seconds.
exec 2>/dev/null
problem() { echo "problem=$1"; exit 42; }
own=$DIR/$FC_FRAMEWORK_NAME-$FC_TASK_INDEX other=$DIR/$FC_FRAMEWORK_NAME-$((1 - FC_TASK_INDEX))
trap 'rm -f "$own" "$own.new"' EXIT
trap 'exit 143' TERM
[ -d "$DIR" ] || problem missing
true >"$own" || problem unwritable
seen=
until [ "$seen" ] && [ ! -e "$own" ]; do
	((SECONDS <= PATIENCE)) || problem alone
	sleep .1
	# A change to the directory makes an NFS client drop what it has cached of it.
	true >"$own.new" && rm -f "$own.new"
	[ ! -e "$other" ] || { rm -f "$other"; seen=1; }
done
