package main

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// field is one that a file or a request can have.
type field struct {
	reflect.StructField
	// key is its name there.
	key string
}

func jsonFields(t reflect.Type) (fields []field) {
	for _, f := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(f.Tag.Get("json"), ","); key != "" && key != "-" {
			fields = append(fields, field{f, key})
		}
	}
	return fields
}

var (
	// goName also matches quoted text and placeholders whole, so that no name is found within them.
	goName  = regexp.MustCompile(`"[^"]*"|\$\{[^}]*\}|\b[A-Z]\w*(\.[A-Z]\w*)?`)
	inWords = strings.NewReplacer(
		"when nil", "when unset", "When nil", "When unset", "it is nil", "it is unset", "when empty", "when unset", "When empty", "When unset",
		"TaskRoles", "task roles", "TaskRole", "task role",
	)
	// properNouns are also the names of fields. They mean the field only as the first word of its comment.
	properNouns = []string{"Aurora", "Schedule"}
)

// inFileWords turns a Go comment into one about a file. The names of the given fields become their keys, and
// those of constants their values, each in backquotes.
func (src source) inFileWords(comment string, fields []field) string {
	first := true
	return inWords.Replace(goName.ReplaceAllStringFunc(comment, func(name string) string {
		isFirst := first && strings.HasPrefix(comment, name)
		first = false
		if _, inner, qualified := strings.Cut(name, "."); qualified && src.comments[name] != "" {
			return "`" + lowerFirst(inner) + "`"
		}
		i := slices.IndexFunc(fields, func(f field) bool { return f.Name == name })
		switch {
		case slices.Contains(properNouns, name) && !isFirst:
		case i >= 0:
			return "`" + fields[i].key + "`"
		case src.value(name) != "":
			return "`" + src.value(name) + "`"
		}
		return name
	}))
}

func lowerFirst(name string) string { return strings.ToLower(name[:1]) + name[1:] }
