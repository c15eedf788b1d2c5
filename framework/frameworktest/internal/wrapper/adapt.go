package wrapper

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"github.com/substorm-dev/substorm/framework/internal/translate"
)

// This file has every change that is made to a command line before it is interpreted.

// replaced has the fragments that are about the agent's machine, with what stands in their place.
// The functions that they define are in played or ignored.
var replaced = map[string]string{
	"family.sh": "", "exec.sh": "", "conceal.sh": "", "http.sh": "", "fetch.sh": "", "home.sh": "", "sources.sh": "",
	"apptainer.sh": "", "container.sh": "", "engine.sh": "", "enter.sh": "", "image.sh": "", "unpack.sh": "", "volume.sh": "",
	"memory.sh": "_memory=$_state/memory",
	"secret.sh": `_hide() { _secret+=("$1"); }`,
}

// edits apply to the other fragments.
var edits = strings.NewReplacer(
	// The interpreter has no clock, and no process id of its own.
	"$SECONDS", "$(_seconds)", "SECONDS", "$(_seconds)", "$$", "${_self}",
	// These loops could otherwise go round for hours. An edit that no longer applies makes them slow, and not wrong.
	"see its log\"\nsleep .1", "see its log\"\n_await \"up.$1\" \"over.$1\"",
	`healthy"; sleep "$3"`, `healthy"; _until_sick "$3"`,
)

// fragments changes the fragments in a command line, and so leaves the user's text alone.
var fragments = sync.OnceValue(func() *strings.Replacer {
	texts := translate.Fragments()
	var dropped, all []string
	for name, standIn := range replaced {
		dropped = append(dropped, texts[name], standIn)
	}
	// A fragment that holds another must be tried first.
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	drop := strings.NewReplacer(dropped...)
	for _, text := range slices.SortedFunc(maps.Values(texts), longestFirst) {
		all = append(all, text, edits.Replace(drop.Replace(text)))
	}
	return strings.NewReplacer(all...)
})

// These stand for redirections that the interpreter lacks. See (*wrapper).open.
const (
	// errorLog is descriptor 7.
	errorLog = "/dev/stderr"
	// inPlace goes before the path of a file that is written without being truncated.
	inPlace = "in-place:"
)

// parse takes out what only real processes need: descriptors above 2, and the background.
func parse(source string) (*syntax.File, error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(source), "")
	if err != nil {
		return nil, err
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if s, ok := node.(*syntax.Stmt); ok {
			if call, ok := s.Cmd.(*syntax.CallExpr); ok && len(call.Args) == 1 && call.Args[0].Lit() == "exec" {
				s.Redirs = nil
			}
			s.Background = false
			s.Redirs = slices.DeleteFunc(s.Redirs, func(r *syntax.Redirect) bool { return r.N != nil && number(r.N.Value) > 2 })
			for _, r := range s.Redirs {
				adaptRedirect(r)
			}
		}
		return true
	})
	return file, nil
}

func adaptRedirect(r *syntax.Redirect) {
	redirect := func(path string, rest ...syntax.WordPart) {
		r.Op, r.Word = syntax.RdrOut, &syntax.Word{Parts: append([]syntax.WordPart{&syntax.Lit{Value: path}}, rest...)}
	}
	switch {
	case r.Op == syntax.RdrInOut:
		redirect(inPlace, r.Word.Parts...)
	case r.Op != syntax.DplOut:
	case r.Word.Lit() == "7":
		redirect(errorLog)
	case number(r.Word.Lit()) > 2:
		redirect("/dev/null")
	}
}
