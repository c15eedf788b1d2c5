# shellcheck shell=bash
# Says whether the fetched file is here, and which of the programs for downloads and archives are not.
[ ! -s fetched ] || echo fetched=yes
printf missing=
for program in curl tar gzip unzip; do command -v $program >/dev/null || printf '%s ' $program; done
echo
exit 42
