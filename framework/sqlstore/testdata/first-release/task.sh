#!/usr/bin/env bash
# Notes its start under a name, reports a loss, and reports another when it ends.
# If the name is in the list "held", it waits in between for the file "go-on".
set -eu
echo "$1" >>"$NOTES/starts"
echo "loss=2"
while grep -qx "$1" "$NOTES/held" && [ ! -e "$NOTES/go-on" ]; do
  sleep 0.05
done
echo "loss=1"
