#!/bin/bash
# The entry point of an agent in docker-compose.yml: the image's own starts Mesos and no observer.
set -eu

# A container's restart ends its tasks and reuses their process ids. Join as a new agent
# rather than recover them, which could kill whatever has those ids now.
rm -f "$MESOS_WORK_DIR/meta/slaves/latest"

# The image gives www-data no home, and a container runtime keeps its images there.
install -d -o www-data -g www-data /var/www

while :; do
  # In the C locale it crashes on a sandbox that has a file with a non-ASCII name.
  LC_ALL=C.UTF-8 /usr/sbin/thermos_observer --port=1338 --mesos-root="$MESOS_WORK_DIR" \
    --log_to_disk=NONE --log_to_stderr=google:INFO || echo "the observer ended with $?" >&2
  sleep 5
done &

exec mesos-slave
