# A real Aurora cluster for the examples and the cluster tests. See docs/cluster.md.
# This file has been checked for form, and has not been booted.
#
#   docker compose up --detach --wait
#   docker compose run --rm tests
#
# The scheduler and the agents give their addresses on the bridge as their host names. Those work in every
# container and on a Linux host with Docker Engine, whose firewall must let tasks reach 192.168.133.1. There:
#
#   export AURORA_CONFIG_ROOT=cluster
#   substorm doctor --cluster compose --role www-data
#
# Under Docker Desktop or rootless Docker the host has no route to them. http://127.0.0.1:8081 then runs jobs
# but gives no logs, so use the service "tests", as in: docker compose run --rm tests go run ./examples/cron
#
# There is no authentication, so any user of the host can run commands in the agents' containers. The agents
# have the user www-data, enforce no limits, and share no directory. A restarted agent joins as a new one, and
# its tasks are lost. docker-compose.apptainer.yml adds a container runtime to them.
#
# The images are old ones for x86-64, whose names and paths come from their public Dockerfiles. If a tag is
# gone, name a mirror or another release in the variable beside it. Upstream later published its two Mesos
# images on Quay, with the tag 1.9.0. An agent's image needs Mesos, Thermos, bash, curl and the user www-data.
#
# The profile "servers" adds PostgreSQL, two replicas and HAProxy, as in docs/replicas.md, but with no TLS and a
# fixed password:
#
#   docker compose --profile servers up --detach --wait
#   docker compose exec -T server-1 substorm token create --user www-data | substorm login http://127.0.0.1:8443
#   docker compose kill server-1
#   substorm run examples/specs/barrier.yaml
name: substorm

x-daemon: &daemon
  platform: linux/amd64
  # Aurora exits when it loses its leadership, and after a day of leading.
  restart: unless-stopped
  # Python 2 closes every possible descriptor when it starts a process, and Docker's limit can be a billion.
  ulimits:
    nofile: 16384

x-patience: &patience
  interval: 5s
  timeout: 15s
  retries: 6
  start_period: 3m

x-agent: &agent
  <<: *daemon
  # Mesos with the executor and the observer of Thermos 0.22.0, its last release.
  image: ${SUBSTORM_AGENT_IMAGE:-aurorascheduler/mesos-agent:1.7.2}
  init: true
  entrypoint: [bash, /agent.sh]
  volumes:
    - ./cluster/agent.sh:/agent.sh:ro
  healthcheck:
    <<: *patience
    # Tasks need curl too, for fetch, so an image without it never becomes healthy.
    test: curl -fsS http://127.0.0.1:5051/health && curl -fsS http://127.0.0.1:1338/j/task_id_count
  depends_on:
    master: {condition: service_healthy}

x-agent-environment: &agent-environment
  MESOS_MASTER: zk://192.168.133.2:2181/mesos
  MESOS_WORK_DIR: /var/lib/mesos
  # Tasks are plain processes, so an agent needs no privilege, no cgroups and no Docker socket.
  # Nothing enforces CPU or memory, and an agent may offer more than the machine has.
  MESOS_CONTAINERIZERS: mesos
  MESOS_LAUNCHER: posix
  MESOS_SYSTEMD_ENABLE_SUPPORT: "false"
  MESOS_RESOURCES: cpus:16;mem:32768;disk:65536;ports:[11000-11999]
  MESOS_EXECUTOR_REGISTRATION_TIMEOUT: 3mins

x-server: &server
  profiles: [servers]
  image: ${SUBSTORM_GO_IMAGE:-golang:1.26-bookworm}
  restart: unless-stopped
  # Requests get 20 s to finish.
  stop_grace_period: 30s
  working_dir: /substorm
  command:
    - sh
    - -c
    - >-
      go install ./cmd/substorm &&
      exec substorm serve --listen :8443 --behind-proxy --metrics-listen :9090 --advertise 192.168.133.6:7000
  environment:
    SUBSTORM_CLUSTER: zk://192.168.133.2:2181/aurora/scheduler
    SUBSTORM_STORE: postgres://substorm:substorm@192.168.133.5/substorm?sslmode=disable
    GOBIN: /usr/local/bin
    GOCACHE: /go/cache
    GOFLAGS: -buildvcs=false
  volumes:
    - .:/substorm:ro
    - go:/go
  healthcheck:
    <<: *patience
    start_period: 10m
    test: [CMD, curl, -fsS, "http://127.0.0.1:9090/healthz"]
  depends_on:
    postgres: {condition: service_healthy}
    scheduler: {condition: service_healthy}

services:
  zookeeper:
    <<: *daemon
    image: ${SUBSTORM_ZOOKEEPER_IMAGE:-zookeeper:3.4.14}
    networks:
      cluster: {ipv4_address: 192.168.133.2}
    ports: ["127.0.0.1:2181:2181"]
    healthcheck:
      <<: *patience
      test: [CMD, zkServer.sh, status]

  master:
    <<: *daemon
    image: ${SUBSTORM_MASTER_IMAGE:-aurorascheduler/mesos-master:1.7.2}
    environment:
      MESOS_ZK: zk://192.168.133.2:2181/mesos
      MESOS_QUORUM: "1"
      MESOS_CLUSTER: compose
      MESOS_HOSTNAME: 192.168.133.3
      MESOS_WORK_DIR: /var/lib/mesos
    networks:
      cluster: {ipv4_address: 192.168.133.3}
    ports: ["127.0.0.1:5050:5050"]
    healthcheck:
      <<: *patience
      test: [CMD, curl, -fsS, "http://127.0.0.1:5050/health"]
    depends_on:
      zookeeper: {condition: service_healthy}

  agent-1:
    <<: *agent
    environment:
      <<: *agent-environment
      MESOS_HOSTNAME: 192.168.133.11
      MESOS_ATTRIBUTES: host:agent-1;rack:rack-1
    networks:
      cluster: {ipv4_address: 192.168.133.11}
    ports: ["127.0.0.1:1338:1338"]

  agent-2:
    <<: *agent
    environment:
      <<: *agent-environment
      MESOS_HOSTNAME: 192.168.133.12
      MESOS_ATTRIBUTES: host:agent-2;rack:rack-2
    networks:
      cluster: {ipv4_address: 192.168.133.12}
    ports: ["127.0.0.1:1339:1338"]

  scheduler:
    <<: *daemon
    image: ${SUBSTORM_SCHEDULER_IMAGE:-aurorascheduler/scheduler:0.23.0}
    environment:
      CLUSTER_NAME: compose
      ZK_ENDPOINTS: 192.168.133.2:2181
      ZK_SERVERSET_PATH: /aurora/scheduler
      ALLOWED_CONTAINER_TYPES: MESOS
      # The last five shorten waits and lower a threshold that suit a large cluster.
      EXTRA_SCHEDULER_ARGS: >-
        -hostname=192.168.133.4
        -enable_mesos_fetcher=true
        -partition_aware=true
        -offer_filter_duration=0secs
        -min_offer_hold_time=30secs
        -offer_hold_jitter_window=10secs
        -host_maintenance_polling_interval=5secs
        -min_required_instances_for_sla_check=1
    networks:
      cluster: {ipv4_address: 192.168.133.4}
    ports: ["127.0.0.1:8081:8081"]
    healthcheck:
      <<: *patience
      test: [CMD, curl, -fsS, "http://127.0.0.1:8081/leaderhealth"]
    depends_on:
      agent-1: {condition: service_healthy}
      agent-2: {condition: service_healthy}

  # Go on the cluster's network, for hosts that have no route to it. Only "run" starts it.
  tests:
    profiles: [tests]
    image: ${SUBSTORM_GO_IMAGE:-golang:1.26-bookworm}
    working_dir: /substorm
    command: [go, test, -count=1, -timeout=30m, -run=^TestCluster, ./realis, ./framework, ./examples]
    environment:
      SUBSTORM_CLUSTER: zk://192.168.133.2:2181/aurora/scheduler
      SUBSTORM_ROLE: www-data
      GOCACHE: /go/cache
      GOFLAGS: -buildvcs=false
    volumes:
      - .:/substorm:ro
      - go:/go
    networks:
      cluster: {}
    depends_on:
      scheduler: {condition: service_healthy}

  postgres:
    profiles: [servers]
    image: ${SUBSTORM_POSTGRES_IMAGE:-postgres:15-bookworm}
    restart: unless-stopped
    environment:
      POSTGRES_USER: substorm
      POSTGRES_PASSWORD: substorm
    volumes:
      - postgres:/var/lib/postgresql/data
    networks:
      cluster: {ipv4_address: 192.168.133.5}
    healthcheck:
      <<: *patience
      # While it sets itself up, it answers only on its Unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=substorm]

  server-1:
    <<: *server
    networks:
      cluster: {ipv4_address: 192.168.133.21}

  server-2:
    <<: *server
    networks:
      cluster: {ipv4_address: 192.168.133.22}

  # The one address of the servers, for users and for tasks.
  balancer:
    profiles: [servers]
    image: ${SUBSTORM_HAPROXY_IMAGE:-haproxy:2.8}
    restart: unless-stopped
    environment:
      REPLICA_1: 192.168.133.21
      REPLICA_2: 192.168.133.22
    volumes:
      - ./cluster/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    networks:
      cluster: {ipv4_address: 192.168.133.6}
    ports: ["127.0.0.1:8443:8443"]

networks:
  cluster:
    ipam:
      config:
        - subnet: 192.168.133.0/24
          gateway: 192.168.133.1
          ip_range: 192.168.133.128/25

volumes:
  go:
  postgres:
