// Schemagen writes the JSON Schema of the native spec, from the types of package
// spec and their comments. Run it with go generate ./framework/internal/schemagen.
package main

//go:generate go run .

import (
	"encoding/json"
	"log"
	"os"
)

const (
	specDir    = "../../spec"
	schemaFile = "../../../docs/spec.schema.json"
)

func main() {
	text, err := generate()
	if err == nil {
		err = os.WriteFile(schemaFile, text, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func generate() ([]byte, error) {
	src, err := readSource(specDir)
	if err != nil {
		return nil, err
	}
	text, err := json.MarshalIndent(document(src), "", "  ")
	return append(text, '\n'), err
}
