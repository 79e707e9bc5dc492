// Command unstale keeps a Redis cache true to MySQL.
package main

import (
	"os"

	"github.com/unstale/unstale/internal/cli"
)

func main() { os.Exit(cli.Main()) }
