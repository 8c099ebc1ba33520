// Command manual writes mcpsonde's manual pages into the folder that it is given.
package main

import (
	"log"
	"os"

	"github.com/spf13/cobra/doc"

	"github.com/mcpsonde/mcpsonde/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manual FOLDER")
	}
	root := cli.Commands()
	root.DisableAutoGenTag = true
	if err := doc.GenManTree(
		root,
		&doc.GenManHeader{Section: "1", Source: "mcpsonde", Manual: "mcpsonde manual"},
		os.Args[1],
	); err != nil {
		log.Fatal(err)
	}
}
