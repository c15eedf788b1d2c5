# Static binaries for Linux and macOS. To try it: goreleaser release --snapshot --clean
version: 2
project_name: substorm

before:
  hooks:
    - .ci/notices

builds:
  - main: ./cmd/substorm
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    # Go takes the version from the commit's tag, so none is set here.
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    wrap_in_directory: true
    files:
      - LICENSE
      - NOTICE
      - THIRD_PARTY_NOTICES
      - README.md
      - CHANGELOG.md
      - docs/*.md
      - docs/*.png
      - docs/spec.schema.json
      - examples/specs/*

checksum:
  name_template: checksums.txt

# CHANGELOG.md is written for users, and a list of commits would add nothing to it.
changelog:
  disable: true

release:
  github: {owner: substorm-dev, name: substorm}
  draft: true
