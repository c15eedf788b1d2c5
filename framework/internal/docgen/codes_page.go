package main

import (
	"cmp"
	"fmt"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/spec"
)

func codesPage(root string) ([]byte, error) {
	packages, err := readPublicPackages(root)
	if err != nil {
		return nil, err
	}
	of := func(name string) source {
		return packages[slices.IndexFunc(packages, func(p goPackage) bool { return p.name == name })].source
	}
	p := newPage("Codes, errors and events", "the constants and comments of the Go packages")

	p.paragraph("## Completion codes")
	p.paragraph("Every attempt, of a task or of a Framework, ends with a code. The [retry policy](policies.md#retry) goes by its attributes, and\n" +
		"a failure with no attribute is of unknown type. The phrases are FrameworkController's wherever it has the code.")
	p.table([]string{"Code", "Phrase", "Attributes", "Meaning", "In package `spec`"}, completionCodes(of("spec")))
	p.paragraph("Any other exit code of a process is passed on as it is, with no attribute and the phrase " + spec.PhraseUnrecognized + ".")

	p.paragraph("## Error codes")
	p.paragraph("`framework.ErrorCodeOf` returns the code of an error, and the [HTTP API](api-reference.md) sends it with the status shown here.\n" +
		"A code never changes, though a message may be reworded. Later versions may add codes.")
	p.table([]string{"Code", "HTTP status", "Meaning"}, errorCodes(of("framework")))

	p.paragraph("## Errors")
	p.paragraph("Test for a value with `errors.Is`, and for a type with `errors.As`.")
	p.table([]string{"Error", "Meaning"}, declared(packages, isError))

	p.paragraph("## Events")
	p.table([]string{"Type or constant", "Meaning"}, declared(packages, isEvent))
	return p.Bytes(), nil
}

func completionCodes(src source) (rows [][]string) {
	for _, outcome := range policy.KnownOutcomes() {
		number := strconv.Itoa(outcome.Code)
		meaning, constant := fmt.Sprintf("Signal %d ended the process.", outcome.Code-128), ""
		for _, d := range src.declarations {
			if strings.HasPrefix(d.name, "Code") && d.value == number {
				meaning, constant = src.inFileWords(src.meaning(d.name), nil), code(d.name)
			}
		}
		var attributes []string
		for _, a := range outcome.Type.Attributes {
			attributes = append(attributes, string(a))
		}
		rows = append(rows, []string{number, outcome.Phrase, strings.Join(attributes, ", "), meaning, constant})
	}
	return rows
}

func errorCodes(src source) (rows [][]string) {
	for _, d := range src.declarations {
		if name, found := strings.CutPrefix(d.name, "Error"); found && d.token == token.CONST {
			rows = append(rows, []string{code(name), strconv.Itoa(framework.ErrorCode(name).HTTPStatus()), src.meaning(d.name)})
		}
	}
	return rows
}

var (
	errorType     = regexp.MustCompile(`(Error|^Rejection|^Refusal)$`)
	eventConstant = regexp.MustCompile(`^(Event|Change)[A-Z]`)
)

func isError(d declaration) bool {
	return d.token == token.VAR && strings.HasPrefix(d.name, "Err") || d.token == token.TYPE && errorType.MatchString(d.name)
}

func isEvent(d declaration) bool {
	if d.token == token.CONST {
		return eventConstant.MatchString(d.name) || strings.HasSuffix(d.typ, "EventType")
	}
	return d.token == token.TYPE && (strings.HasSuffix(d.name, "Event") || d.name == "Change" || d.name == "EndpointChange")
}

// declared leaves out what has no comment, since that is an alias of another package's.
func declared(packages []goPackage, wanted func(declaration) bool) (rows [][]string) {
	for _, p := range packages {
		for _, d := range p.declarations {
			if wanted(d) && p.comments[d.name] != "" {
				rows = append(rows, []string{code(p.name + "." + d.name), p.meaning(d.name)})
			}
		}
	}
	return rows
}

type goPackage struct {
	name string
	source
}

// readPublicPackages leaves out the bindings that Thrift's compiler has generated.
func readPublicPackages(root string) (packages []goPackage, err error) {
	for _, top := range []string{"framework", "realis", "thermos", "local"} {
		err = cmp.Or(err, fs.WalkDir(os.DirFS(root), top, func(dir string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.IsDir() {
				return err
			}
			files, _ := fs.Glob(os.DirFS(root), dir+"/*.go")
			if len(files) == 0 || entry.Name() == "internal" || dir == "realis/aurora" {
				return fs.SkipDir
			}
			src, err := readSource(root, dir)
			packages = append(packages, goPackage{path.Base(dir), src})
			return err
		}))
	}
	return packages, err
}
