// Command substorm runs multi-role jobs on Apache Aurora, or on an embedded scheduler.
// See docs/cli.md.
package main

import (
	"os"

	"github.com/substorm-dev/substorm/cmd/substorm/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
