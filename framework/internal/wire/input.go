package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/service"
)

// Param is one parameter of a query. It is a string, a bool, an int, a *int or a []string.
type Param struct {
	Name string
	reflect.StructField
}

const bodyField = "Body"

// Params returns the parameters of the route's query.
func (r *Route) Params() (params []Param) {
	for _, field := range reflect.VisibleFields(r.In) {
		if !field.Anonymous && field.Name != bodyField {
			params = append(params, Param{strings.ToLower(field.Name[:1]) + field.Name[1:], field})
		}
	}
	return params
}

// BodyType returns nil if the route takes no body. That of a file or a manifest is io.Reader, and any other is JSON.
func (r *Route) BodyType() reflect.Type {
	field, _ := r.In.FieldByName(bodyField)
	return field.Type
}

// TakesBytes reports whether the body is a file or a manifest.
func (r *Route) TakesBytes() bool { return r.BodyType() == reflect.TypeFor[io.Reader]() }

// URLPath fills in the wildcards of the Path from a name. It reports false if a part of that is missing.
func (r *Route) URLPath(name string) (path string, ok bool) {
	parts := strings.SplitN(name, "/", len(r.Wildcards()))
	if len(parts) != len(r.Wildcards()) || slices.Contains(parts, "") {
		return "", false
	}
	return Prefix + wildcard.ReplaceAllStringFunc(r.Path, func(string) string {
		part := url.PathEscape(parts[0])
		parts = parts[1:]
		if strings.Trim(part, ".") == "" {
			return strings.ReplaceAll(part, ".", "%2E")
		}
		return part
	}), true
}

// replacedByte matches what package json writes in place of a byte that is not UTF-8.
var replacedByte = regexp.MustCompile(`[^\\](\\\\)*\\ufffd`)

// Encode returns the query and the body for a value of the route's In. A body of bytes must be a *bytes.Buffer.
func (r *Route) Encode(in any) (query url.Values, body []byte, err error) {
	query, value := url.Values{}, reflect.ValueOf(in)
	for _, p := range r.Params() {
		switch field := value.FieldByIndex(p.Index); {
		case field.IsZero():
		case field.Kind() == reflect.Slice:
			query[p.Name] = field.Interface().([]string)
		default:
			query.Set(p.Name, fmt.Sprint(reflect.Indirect(field)))
		}
	}
	switch {
	case r.BodyType() == nil:
		return query, nil, nil
	case r.TakesBytes():
		return query, value.FieldByName(bodyField).Interface().(*bytes.Buffer).Bytes(), nil
	}
	body, err = json.Marshal(value.FieldByName(bodyField).Interface())
	if err == nil && bytes.Contains(body, []byte(`\ufffd`)) && replacedByte.Match(body) {
		err = errors.New("it has text that is not UTF-8")
	}
	return query, body, invalid(err)
}

// Decode fills in a pointer to the route's In. It refuses what it does not know, so that a slip does not pass for a default.
func (r *Route) Decode(rawQuery string, body io.Reader, into any) error {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return invalid(errors.New("its query cannot be read"))
	}
	value, known := reflect.ValueOf(into).Elem(), []string{}
	for _, p := range r.Params() {
		if err := setParam(value.FieldByIndex(p.Index), query[p.Name]); err != nil {
			return invalid(fmt.Errorf("the parameter %s %w", p.Name, err))
		}
		known = append(known, p.Name)
		delete(query, p.Name)
	}
	for unknown := range query {
		return invalid(fmt.Errorf("there is no parameter %.24q; this route has %q", unknown, known))
	}
	switch {
	case r.TakesBytes():
		value.FieldByName(bodyField).Set(reflect.ValueOf(body))
		return nil
	case r.QueryInBody:
		return nil
	}
	text, err := io.ReadAll(body)
	if text = bytes.TrimSpace(text); err != nil || len(text) == 0 {
		return err
	}
	if err := checkValues(text); err != nil {
		return err
	}
	if r.BodyType() == nil {
		return invalid(decodeStrictly(text, &Nothing{}))
	}
	return invalid(decodeStrictly(text, value.FieldByName(bodyField).Addr().Interface()))
}

// Three bytes of JSON can stand for a struct of a thousand, so the values are counted before any is decoded.
const (
	maxValues = 500_000
	maxItems  = 100_000
)

// checkValues goes by the commas, and leaves it to the decoder to find what is not JSON.
func checkValues(text []byte) error {
	var open []byte
	values, items, quoted := 0, 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[', c == '{', c == ',' && len(open) > 0:
			if c != ',' {
				open = append(open, c)
			}
			if values++; open[len(open)-1] == '[' {
				items++
			}
		case (c == ']' || c == '}') && len(open) > 0:
			open = open[:len(open)-1]
		}
		if values > maxValues || items > maxItems {
			return fmt.Errorf("%w: its body may have at most %d values, and %d in lists", service.ErrTooLarge, maxValues, maxItems)
		}
	}
	return nil
}

func setParam(field reflect.Value, texts []string) error {
	switch {
	case len(texts) == 0:
		return nil
	case field.Kind() == reflect.Slice:
		field.Set(reflect.ValueOf(texts))
		return nil
	case len(texts) > 1:
		return errors.New("is given more than once")
	case field.Kind() == reflect.Pointer:
		field.Set(reflect.New(field.Type().Elem()))
		field = field.Elem()
	}
	switch field.Kind() {
	case reflect.Bool:
		set, err := strconv.ParseBool(texts[0])
		if err != nil {
			return errors.New("must be true or false")
		}
		field.SetBool(set)
	case reflect.Int:
		n, err := strconv.Atoi(texts[0])
		if err != nil {
			return errors.New("must be a whole number")
		}
		field.SetInt(int64(n))
	default:
		field.SetString(texts[0])
	}
	return nil
}

func decodeStrictly(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	if decoder.InputOffset() < int64(len(text)) {
		return errors.New("its body has more than one JSON value")
	}
	return nil
}

// invalid returns nil for nil.
func invalid(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", service.ErrInvalid, err)
}
