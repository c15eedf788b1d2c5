// Package docs has no code. Its tests run what the manual shows.
//
// Every fenced block names its language, and is checked by it:
//
//	sh     is run, in a folder that holds the examples and the page's named YAML blocks
//	go     must stand, line for line, in a test or an example program
//	yaml   is read as a spec or a queue file
//	text   is output or a drawing, and like ini and json is only shown
//
// Words after the language qualify the block:
//
//	needs=WHAT   for sh: it cannot be run here, so only its syntax, flags and paths are checked
//	needs=WHAT   for go: it uses a module that is not a dependency, so only its syntax is checked
//	file=NAME    for yaml: the page's commands find it under that name
//	printed      for text: the page's commands must print each of its lines, but for "..."
//	at=PLACE     for yaml: it is a part of a spec, to go at top, spec, role, task or experiment; or, with job, a plain job's file
//
// The written pages have limits on their words.
// A page whose first line says "generated" is written from the code by go generate, and a test
// beside its generator fails when it is stale.
package docs

//go:generate go run ../framework/internal/docgen
//go:generate go test ../cmd/substorm/internal/cli -run TestTheSurface -write-surface
