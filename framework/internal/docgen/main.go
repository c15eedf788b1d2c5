// Docgen writes the reference that the code already holds: the spec's fields and JSON Schema, the codes, and the
// HTTP API's routes. Run it with go generate ./docs. The command line's page is written by a test of package cli.
package main

import (
	"log"
	"os"
	"path/filepath"
)

// generators has what writes each file of the manual, given the repository's root.
var generators = map[string]func(root string) ([]byte, error){
	"spec.schema.json": schemaFile,
	"spec.md":          specPage,
	"codes.md":         codesPage,
	"api-reference.md": apiPage,
}

// main runs in the manual's folder.
func main() {
	for name, generate := range generators {
		text, err := generate("..")
		if err == nil {
			err = os.WriteFile(filepath.Join("..", "docs", name), text, 0o644)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}
