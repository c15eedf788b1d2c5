# shellcheck shell=bash
# Says whether each container runtime is installed and usable. It pulls nothing.
# The arguments are the seconds that a runtime may take, the runtimes' names, and their NAME=VALUE variables.
patience=$1 runtimes=$2
shift 2
# Thermos has made the sandbox the home. As under the wrapper, a runtime gets the real one, or else a place of the user's own.
unset HOME
export HOME=~
for setting; do export "${setting?}"; done
if [ ! -w "$HOME" ]; then
	HOME=/var/tmp/substorm-$UID
	echo "home=$HOME"
fi
bounded() { if command -v timeout >/dev/null; then timeout -s KILL "$patience" "$@"; else "$@"; fi; }

try() {
	[ -d "$HOME" ] || mkdir -m 700 "$HOME"
	[[ $HOME != /var/tmp/substorm-$UID || -O $HOME && ! -L $HOME ]] || { echo "$HOME is not the user's own" >&2; return 1; }
	case $1 in
	podman) bounded podman info;;
	docker) bounded docker version;;
	apptainer)
		# It has no service to ask, so it runs the agent's own bash in an empty image.
		local dir binds=
		trap 'chmod -R u+rwX overlay' EXIT
		mkdir -p image/{dev,etc,proc,sys,tmp,var/tmp} overlay/{upper,work} && touch image/etc/{group,hosts,passwd}
		for dir in /bin /lib /lib64 /usr; do [ ! -e "$dir" ] || { mkdir -p "image$dir"; binds+=,$dir; }; done
		bounded apptainer -q exec --userns --no-mount home,tmp,cwd --overlay "$PWD/overlay" --pwd / --bind "${binds#,}" "$PWD/image" /bin/bash -c :;;
	esac
}

# Only the last 512 bytes of the output arrive, so each line is cut short.
survey() {
	local why
	if ! command -v "$1" >/dev/null; then
		echo "$1=is not installed"
	elif why=$(try "$1" 2>&1 >/dev/null); then
		echo "$1=works"
	else
		(($? != 137)) || why="no answer within $patience s"
		why=${why##*$'\n'}
		((${#why} <= 120)) || why="${why:0:45}...${why: -72}"
		echo "$1=does not work (${why:-it gives no reason})"
	fi
}
for runtime in $runtimes; do survey "$runtime" >"$runtime.txt" & done
wait
for runtime in $runtimes; do cat "$runtime.txt"; done
exit 42
