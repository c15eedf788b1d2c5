package yamldoc

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/internal/lazy"
)

// advise returns the end of the message about an unknown key of the struct t at path.
func (d *decoding) advise(t reflect.Type, path, key string) string {
	if hint, ok := d.Hints[t][key]; ok {
		return "; " + hint
	}
	if oddSpace().MatchString(key) {
		return "; " + oddSpaces
	}
	known := d.keysOf(t)
	if name, _, ok := strings.Cut(key, ":"); ok && slices.Contains(known, name) {
		return fmt.Sprintf("; put a space after %q", name+":")
	}
	near, home := Nearest(key, known), d.homeOf(key, path)
	switch {
	case near != "" && (home == "" || fold(near) == fold(key)):
		return fmt.Sprintf("; did you mean %q?", near)
	case near != "":
		return fmt.Sprintf(" here; %q belongs %s, or did you mean %q?", key, home, near)
	case home != "":
		return fmt.Sprintf(" here; %q belongs %s", key, home)
	}
	return "; the fields here are " + strings.Join(known, ", ")
}

func (d *decoding) keysOf(t reflect.Type) []string {
	keys := slices.Clone(d.Skip[t])
	for _, f := range fieldsOf(t) {
		keys = append(keys, f.name)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

var listIndex = lazy.Regexp(`\[\d+\]`)

// homeOf says where key is known, choosing the place fewest steps from path.
func (d *decoding) homeOf(key, path string) string {
	from := strings.Split(listIndex().ReplaceAllString(path, "[]"), ".")
	best, fewest := "", -1
	d.walk(d.root, listIndex().ReplaceAllString(d.rootPath, "[]"), nil, func(t reflect.Type, at string) {
		if !slices.Contains(d.keysOf(t), key) {
			return
		}
		to, shared := strings.Split(at, "."), 0
		for shared < min(len(from), len(to)) && from[shared] == to[shared] {
			shared++
		}
		if steps := len(from) + len(to) - 2*shared; fewest < 0 || steps < fewest {
			best, fewest = "under "+at, steps
			if at == "" {
				best = "at the top level"
			}
		}
	})
	return best
}

// walk visits every struct type that can be decoded under t.
func (d *decoding) walk(t reflect.Type, path string, above []reflect.Type, visit func(reflect.Type, string)) {
	if slices.Contains(above, t) {
		return
	}
	above = append(above, t)
	switch t.Kind() {
	case reflect.Pointer:
		d.walk(t.Elem(), path, above, visit)
	case reflect.Slice:
		d.walk(t.Elem(), path+"[]", above, visit)
	case reflect.Map:
		d.walk(t.Elem(), path+".*", above, visit)
	case reflect.Struct:
		visit(t, path)
		for _, f := range fieldsOf(t) {
			if !slices.Contains(d.Skip[t], f.name) {
				d.walk(f.typ, Field(path, f.name), above, visit)
			}
		}
	}
}

// Nearest returns the candidate that word is most likely a slip for, or "".
func Nearest(word string, candidates []string) string {
	word = fold(word)
	const related = 4 // the distance given to a word that begins or ends another
	best, least := "", related+1
	for _, candidate := range candidates {
		other := fold(candidate)
		short, long := word, other
		if len(short) > len(long) {
			short, long = long, short
		}
		score := least
		if len(short) >= 3 && (strings.HasPrefix(long, short) || strings.HasSuffix(long, short)) {
			score = related
		}
		if allowed := min(3, len(long)/3); len(long)-len(short) <= allowed {
			if edits := editDistance(word, other); edits <= allowed {
				score = edits
			}
		}
		if score < least {
			best, least = candidate, score
		}
	}
	return best
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

func fold(word string) string { return separators.Replace(strings.ToLower(word)) }

// editDistance counts insertions, deletions, substitutions and swaps of neighbours.
func editDistance(a, b string) int {
	rows := make([][]int, len(a)+1)
	for i := range rows {
		rows[i] = make([]int, len(b)+1)
		for j := range rows[i] {
			switch {
			case i == 0 || j == 0:
				rows[i][j] = i + j
			case a[i-1] == b[j-1]:
				rows[i][j] = rows[i-1][j-1]
			default:
				rows[i][j] = 1 + min(rows[i-1][j], rows[i][j-1], rows[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					rows[i][j] = min(rows[i][j], 1+rows[i-2][j-2])
				}
			}
		}
	}
	return rows[len(a)][len(b)]
}
