package project

import (
	"go/constant"
	"go/types"
	"regexp"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

var (
	errorType = types.Universe.Lookup("error").Type().Underlying().(*types.Interface)
	eventType = regexp.MustCompile(`(Event|Change)Type$`)
)

// isErrorOrEvent takes in error values and types, the types of events, and the constants that tell events apart.
func isErrorOrEvent(o types.Object) bool {
	switch o.(type) {
	case *types.Var:
		return types.Implements(o.Type(), errorType)
	case *types.TypeName:
		return types.Implements(types.NewPointer(o.Type()), errorType) || strings.HasSuffix(o.Name(), "Event")
	case *types.Const:
		return eventType.MatchString(o.Type().String())
	}
	return false
}

// names reports whether the manual shows an object, or another package's alias of it. A variable has no aliases.
func (m manual) names(o types.Object) bool {
	_, isVariable := o.(*types.Var)
	for shown := range m.shown {
		if shown == o || !isVariable && shown.Name() == o.Name() && types.Identical(shown.Type(), o.Type()) {
			return true
		}
	}
	return false
}

func TestEveryErrorAndEventIsInTheManual(t *testing.T) {
	slow.Test(t)
	packages := loadAPI(t, "../..")
	pages := readCode(t, "../..", packages, "README.md", "docs/*.md")
	found := 0
	for _, p := range packages {
		for _, name := range p.Scope().Names() {
			o := p.Scope().Lookup(name)
			if c, ok := o.(*types.Const); ok && strings.HasSuffix(c.Type().String(), ".ErrorCode") && !pages.words[constant.StringVal(c.Val())] {
				t.Errorf("no page has the error code %s", c.Val())
			}
			if !o.Exported() || !isErrorOrEvent(o) {
				continue
			}
			found++
			if !pages.names(o) {
				t.Errorf("no page has `%s.%s`", p.Name(), name)
			}
		}
	}
	if found == 0 {
		t.Error("the packages have no errors or events")
	}
}
