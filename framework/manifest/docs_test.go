package manifest

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
)

func TestTheReferenceHasAValidExampleAndEveryField(t *testing.T) {
	page, err := os.ReadFile("../../docs/spec.md")
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	wantWarnings(t, readOne(t, example, Options{}))

	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		switch typ.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			visit(typ.Elem())
		case reflect.Struct:
			for field := range typ.Fields() {
				name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				if name == "" || name == "-" || name == "status" {
					continue
				}
				if !regexp.MustCompile("[`.]" + name + "[`.]").Match(page) {
					t.Errorf("docs/spec.md lacks %s of %s", name, typ)
				}
				if typ != reflect.TypeFor[spec.Metadata]() { // what lies deeper in that is the controller's
					visit(field.Type)
				}
			}
		}
	}
	visit(reflect.TypeFor[spec.Framework]())
}
