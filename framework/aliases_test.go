package framework_test

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

func TestOneImportNamesEveryTypeThatAControllerTakesOrGives(t *testing.T) {
	var source []byte
	for _, name := range []string{"aliases.go", "errors.go", "plan.go", "retry.go", "service.go", "tasks.go", "queue/queue.go"} {
		content, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		source = append(source, content...)
	}
	seen := map[reflect.Type]bool{reflect.TypeFor[framework.Store](): true, reflect.TypeFor[framework.Kind](): true} // opaque
	// Experiments have their types in package spec alone.
	seen[reflect.TypeFor[spec.Experiment]()], seen[reflect.TypeFor[spec.Trial]()] = true, true
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		if seen[typ] {
			return
		}
		seen[typ] = true
		switch path := typ.PkgPath(); {
		case strings.HasSuffix(path, "/framework/spec"), strings.HasSuffix(path, "/internal/service"), strings.HasSuffix(path, "/internal/queueing"):
			if !regexp.MustCompile(`\s` + typ.Name() + ` += (spec|service|queueing)\.`).Match(source) {
				t.Errorf("%v has no alias", typ)
			}
		case strings.Contains(path, "/substorm/") && strings.Contains(path, "/internal/"):
			t.Errorf("%v is internal", typ)
		case path != "" && path != "iter" && !strings.HasSuffix(path, "/framework"):
			return
		}
		switch typ.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			visit(typ.Elem())
		case reflect.Struct:
			for field := range typ.Fields() {
				if field.IsExported() {
					visit(field.Type)
				}
			}
		case reflect.Func:
			for in := range typ.Ins() {
				visit(in)
			}
			for out := range typ.Outs() {
				visit(out)
			}
		}
	}
	visit(reflect.TypeOf(framework.New))
	for method := range reflect.TypeFor[*framework.Controller]().Methods() {
		visit(method.Type)
	}
	for method := range reflect.TypeFor[*framework.Service]().Methods() {
		visit(method.Type)
	}
	if !seen[reflect.TypeFor[framework.HTTPCheck]()] || !seen[reflect.TypeFor[framework.MetricPoint]()] {
		t.Error("the walk stopped short")
	}
}
