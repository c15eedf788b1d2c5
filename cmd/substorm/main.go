// Command substorm runs multi-role jobs on Apache Aurora, or on an embedded scheduler.
// "substorm --help" lists its commands, and docs/cli.md has the help of them all.
package main

import (
	"os"

	"github.com/substorm-dev/substorm/cmd/substorm/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
