# Gives the agents of docker-compose.yml Apptainer, so that tasks can name images. See docs/cluster.md.
# This file has been checked for form, and has not been booted.
#
#   export COMPOSE_FILE=docker-compose.yml:docker-compose.apptainer.yml
#   docker compose up --detach --wait
#
# It takes away some of what confines the agents' containers, so use it only on a machine of your own.
# The host must let any user make user namespaces. Ubuntu 24.04 needs this for that:
#
#   sysctl kernel.apparmor_restrict_unprivileged_userns=0
x-agent: &agent
  # Apptainer makes user and mount namespaces, and mounts /proc in them. Docker's defaults forbid that.
  security_opt: [seccomp=unconfined, systempaths=unconfined, apparmor=unconfined]
  devices: [/dev/fuse]
  volumes:
    - apptainer:/opt/conda-forge:ro
    # This directory is on the PATH that Mesos gives a task.
    - ./cluster/apptainer.sh:/usr/local/bin/apptainer:ro
    # The home of www-data, where each agent keeps its images. agent.sh lets that user write it.
    - /var/www
  depends_on:
    apptainer: {condition: service_completed_successfully}

services:
  # Fills the volume once, and ends.
  apptainer:
    image: ${SUBSTORM_MICROMAMBA_IMAGE:-mambaorg/micromamba:2.0.5}
    platform: linux/amd64
    user: root
    environment:
      # The programs must run on the agents' Ubuntu 16.04, and not only in this image.
      CONDA_OVERRIDE_GLIBC: "2.23"
    entrypoint: [bash, /install-apptainer.sh, /opt/conda-forge]
    volumes:
      - apptainer:/opt/conda-forge
      - ./cluster/install-apptainer.sh:/install-apptainer.sh:ro
    networks:
      cluster: {}

  agent-1: *agent
  agent-2: *agent

volumes:
  apptainer:
