#!/bin/bash
# The apptainer command of an agent in docker-compose.apptainer.yml.
prefix=/opt/conda-forge/apptainer
# The authorities of the agent's image are too old for today's registries.
export PATH=$PATH:$prefix/bin SSL_CERT_FILE=${SSL_CERT_FILE:-$prefix/ssl/cacert.pem}
exec "$prefix/bin/apptainer" "$@"
