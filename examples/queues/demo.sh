#!/usr/bin/env bash
# Shows borrowing and preemption on the embedded scheduler. Needs substorm on the PATH.
set -euo pipefail
cd "$(dirname "$0")"

SUBSTORM_STATE_DIR=$(mktemp -d)
export SUBSTORM_STATE_DIR SUBSTORM_SERVER=none
substorm serve --queues queues.yaml --log-level warn &
serve=$!
trap 'kill "$serve"; wait "$serve"; rm -rf "$SUBSTORM_STATE_DIR"' EXIT

# await PATTERN COMMAND... repeats a command until its output matches, and prints that.
await() {
  local output
  for _ in {1..300}; do
    output=$("${@:2}" 2>/dev/null) || true
    if [[ $output =~ $1 ]]; then
      echo "$output"
      return
    fi
    sleep 0.2
  done
  echo "gave up waiting for '$1' from: ${*:2}" >&2
  return 1
}

await root substorm queues >/dev/null
echo "== Research borrows the idle half of the cluster"
substorm submit research.yaml
await 'working.*working' substorm logs sweep >/dev/null
await 'research +2 ' substorm queues

echo; echo "== Product takes its guarantee back, and the newer job waits again"
substorm submit product.yaml
await 'product +1 .*default/sweep' substorm queues

echo; echo "== When product is done, that job carries on"
substorm wait sweep >/dev/null
substorm logs sweep --all-attempts
