name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    # .ci/run installs Debian's packages, some of which Ubuntu lacks.
    container:
      image: golang:1.26-bookworm
      options: --init --privileged # the tests run containers inside this one
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the compatibility check needs the released commit
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE" && apt-get update -qq && apt-get install -y -qq bzip2
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # Ubuntu denies user namespaces to users who are not root.
      - run: echo 0 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
      - run: .ci/run

  cluster:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: docker compose up --detach --wait
      - run: docker compose run --rm tests
      - if: failure()
        run: docker compose logs --no-color --tail 300
      - if: always()
        run: docker compose down --volumes
