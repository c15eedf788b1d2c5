#!/bin/bash
# Installs conda-forge's Apptainer under the directory $1, for docker-compose.apptainer.yml.
set -eu

prefix=$1/apptainer
[ ! -e "$prefix/.complete" ] || exit 0
rm -rf "$prefix"
micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge --override-channels apptainer=1.4.5 ca-certificates
: >"$prefix/.complete"
