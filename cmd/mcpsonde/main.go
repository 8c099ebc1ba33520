// Command mcpsonde tells you whether to trust an MCP server.
package main

import (
	"os"

	"github.com/mcpsonde/mcpsonde/internal/cli"
)

func main() { os.Exit(cli.Main()) }
