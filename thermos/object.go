package thermos

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/substorm-dev/substorm/internal/thermosdoc"
)

// object moves values between one JSON object and Go fields. Decoding takes
// entries out, and what is left belongs in Extra. Encoding starts from Extra and
// puts entries in.
type object struct {
	entries  map[string]json.RawMessage
	path     string
	decoding bool
	err      *error // the first error of the whole document
}

func (o *object) fail(key, format string, args ...any) {
	if *o.err == nil {
		*o.err = invalid(thermosdoc.Join(o.path, key), format, args...)
	}
}

func (o *object) load(raw json.RawMessage) {
	if raw != nil && json.Unmarshal(raw, &o.entries) != nil && *o.err == nil {
		*o.err = invalid(o.path, "must be an object")
	}
	if o.entries == nil {
		o.entries = map[string]json.RawMessage{}
	}
}

func (o *object) open(path string, raw json.RawMessage) *object {
	inner := &object{path: path, decoding: o.decoding, err: o.err}
	inner.load(raw)
	return inner
}

// encode writes JSON with sorted keys, and leaves a shell's <, > and & readable.
func encode[T any](o *object, value T) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil && *o.err == nil {
		*o.err = invalid(o.path, "%v", err)
	}
	return bytes.TrimSpace(out.Bytes())
}

// encoded writes the object as encode would. Its entries are compact already, so a long command is not read again at each level.
func (o *object) encoded() json.RawMessage {
	size := len("{}")
	for key, value := range o.entries {
		size += len(key) + len(`"":,`) + len(value)
	}
	out := append(make([]byte, 0, size), '{')
	for i, key := range slices.Sorted(maps.Keys(o.entries)) {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, encode(o, key)...)
		out = append(out, ':')
		out = append(out, o.entries[key]...)
	}
	return append(out, '}')
}

// child visits the object under key, unless decoding finds none.
func (o *object) child(key string, visit func(*object)) {
	raw := o.entries[key]
	if o.decoding && raw == nil {
		return
	}
	inner := o.open(thermosdoc.Join(o.path, key), raw)
	visit(inner)
	delete(o.entries, key)
	if !o.decoding || len(inner.entries) > 0 {
		o.entries[key] = inner.encoded()
	}
}

func optional[T any](o *object, key string, field **T, visit func(*T, *object)) {
	if o.decoding && o.entries[key] != nil {
		*field = new(T)
	}
	if *field == nil {
		delete(o.entries, key)
		return
	}
	o.child(key, func(inner *object) { visit(*field, inner) })
}

// list visits a list of objects. Extra has no room for what is left of one.
func list[T any](o *object, key string, field *[]T, visit func(*T, *object)) {
	items := make([]json.RawMessage, len(*field))
	if raw := o.entries[key]; o.decoding && raw != nil {
		if json.Unmarshal(raw, &items) != nil {
			o.fail(key, "must be a list")
		}
		if len(items) > 0 {
			*field = make([]T, len(items))
		}
		delete(o.entries, key)
	}
	encoded := make([][]byte, len(items))
	for i, raw := range items {
		inner := o.open(thermosdoc.Index(thermosdoc.Join(o.path, key), i), raw)
		visit(&(*field)[i], inner)
		if !o.decoding {
			encoded[i] = inner.encoded()
		} else if len(inner.entries) > 0 {
			left := slices.Min(slices.Collect(maps.Keys(inner.entries)))
			inner.fail(left, "has a value that this package cannot hold: %s", thermosdoc.Excerpt(string(inner.entries[left])))
		}
	}
	if !o.decoding {
		o.entries[key] = slices.Concat([]byte("["), bytes.Join(encoded, []byte(",")), []byte("]"))
	}
}

// take converts the entry under key. A template in place of a number stays where it is.
func take[T any](o *object, key, noun string, convert func(thermosdoc.Scalar) (T, bool), keep func(T) bool) {
	raw := o.entries[key]
	if raw == nil {
		return
	}
	scalar := thermosdoc.ParseScalar(raw)
	value, ok := convert(scalar)
	switch {
	case ok && keep(value):
		delete(o.entries, key)
	case !ok && !scalar.IsTemplate():
		o.fail(key, "must be %s, not %s", noun, scalar)
	}
}

// put writes value, except that a zero gives way to Extra.
func put[T comparable](o *object, key string, value T) {
	var zero T
	if value != zero || o.entries[key] == nil {
		o.entries[key] = encode(o, value)
	}
}

func (o *object) checkUTF8(key, text string) {
	if !utf8.ValidString(text) {
		o.fail(key, "is not UTF-8; pass such text through Quote")
	}
}

// text is a field whose empty value means "unset".
func text[T ~string](o *object, key string, field *T) {
	if raw := o.entries[key]; o.decoding && raw != nil {
		if value, ok := thermosdoc.ParseScalar(raw).Text(); ok && value != "" {
			*field = T(value)
			delete(o.entries, key)
		}
	} else if *field != "" {
		o.checkUTF8(key, string(*field))
		put(o, key, *field)
	}
}

func (o *object) requiredText(key string, field *string) {
	if o.decoding {
		take(o, key, "text", thermosdoc.Scalar.Text, func(s string) bool { *field = s; return true })
		return
	}
	o.checkUTF8(key, *field)
	put(o, key, *field)
}

func (o *object) toText(key string, raw json.RawMessage) string {
	scalar := thermosdoc.ParseScalar(raw)
	value, ok := scalar.Text()
	if !ok {
		o.fail(key, "must hold text, not %s", scalar)
	}
	return value
}

func (o *object) names(key string, field *[]string) {
	if !o.decoding {
		o.entries[key] = encode(o, append([]string{}, *field...))
		return
	}
	var items []json.RawMessage
	if json.Unmarshal(o.entries[key], &items) != nil {
		o.fail(key, "is required")
	}
	for _, raw := range items {
		*field = append(*field, o.toText(key, raw))
	}
	delete(o.entries, key)
}

func (o *object) textMap(key string, field *map[string]string) {
	if raw := o.entries[key]; o.decoding && raw != nil {
		*field = map[string]string{}
		for name, value := range o.open(thermosdoc.Join(o.path, key), raw).entries {
			(*field)[name] = o.toText(key, value)
		}
		delete(o.entries, key)
	} else if *field != nil {
		o.entries[key] = encode(o, *field)
	}
}

func (o *object) flag(key string, field *bool) {
	if o.decoding {
		take(o, key, "true or false", thermosdoc.Scalar.Bool, func(b bool) bool { *field = b; return true })
		return
	}
	put(o, key, *field)
}

func (o *object) float(key string, field *float64) {
	switch {
	case o.decoding:
		take(o, key, "a number", thermosdoc.Scalar.Float, func(f float64) bool { *field = f; return true })
	case math.IsNaN(*field) || math.IsInf(*field, 0):
		o.fail(key, "must be a finite number")
	default:
		put(o, key, *field)
	}
}

// zeroRule says whether a count of 0 is written, or left out for Thermos's default.
type zeroRule bool

const (
	zeroIsDefault zeroRule = true
	zeroIsUnset   zeroRule = false
)

func count[T int | int64](o *object, key string, field *T, rule zeroRule) {
	if o.decoding {
		take(o, key, "an integer", thermosdoc.Scalar.Int, func(n int64) bool {
			if int64(T(n)) != n {
				return false
			}
			*field = T(n)
			return n != 0 || rule == zeroIsDefault
		})
	} else if *field != 0 || rule == zeroIsDefault {
		put(o, key, *field)
	}
}

// limit is a count whose wire value 0 is Unlimited.
func (o *object) limit(key string, field *int) {
	switch {
	case o.decoding:
		take(o, key, "an integer", thermosdoc.Scalar.Int, func(n int64) bool {
			if n < 0 || n > math.MaxInt {
				return false
			}
			if *field = int(n); n == 0 {
				*field = Unlimited
			}
			return true
		})
	case *field == Unlimited:
		o.entries[key] = json.RawMessage("0")
	case *field != 0:
		put(o, key, *field)
	}
}

// precision says whether Thermos keeps the fraction of a number of seconds.
type precision bool

const (
	wholeSeconds precision = true
	anySeconds   precision = false
)

// duration is a number of seconds whose wire value 0 is NoWait.
func (o *object) duration(key string, field *time.Duration, p precision) {
	switch d := *field; {
	case o.decoding:
		convert := thermosdoc.Scalar.Float
		if p == wholeSeconds {
			convert = func(s thermosdoc.Scalar) (float64, bool) { n, ok := s.Int(); return float64(n), ok }
		}
		take(o, key, "a number of seconds", convert, func(seconds float64) bool {
			d := thermosdoc.Seconds(seconds)
			if d < 0 || toSeconds(d) != seconds {
				return false
			}
			if *field = d; d == 0 {
				*field = NoWait
			}
			return true
		})
	case d == NoWait:
		o.entries[key] = json.RawMessage("0")
	case d < 0:
		o.fail(key, "must not be negative")
	case p == wholeSeconds && d%time.Second != 0:
		o.fail(key, "must be whole seconds, not %v: Thermos would drop the fraction", d)
	case d != 0:
		put(o, key, toSeconds(d))
	}
}

// toSeconds divides once, so that 1.1 s gives the same float as the literal 1.1.
func toSeconds(d time.Duration) float64 { return float64(d) / float64(time.Second) }
