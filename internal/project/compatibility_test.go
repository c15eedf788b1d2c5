package project

import (
	"flag"
	"fmt"
	"go/constant"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var release = flag.String("release", "", "a folder that holds a release, with which to compare the checkout")

// comparison finds what would break a program that follows a release's manual.
//
// It starts from the names that the manual shows, and goes on to every type that those take or give.
// Of such a type it keeps all fields and constants, and the methods whose names the manual has.
type comparison struct {
	manual manual
	// became has, for a type of the release, the one that stands in its place now. A type may move behind an alias.
	became  map[*types.TypeName]types.Type
	reached map[*types.TypeName]bool
	breaks  []string
}

// breaksBetween compares the checkouts in two folders.
func breaksBetween(t *testing.T, released, present string) []string {
	t.Helper()
	was, is := loadAPI(t, released), loadAPI(t, present)
	m := readManual(t, released, was)
	c := &comparison{manual: m, became: map[*types.TypeName]types.Type{}, reached: map[*types.TypeName]bool{}}
	now := map[types.Object]types.Object{}
	var objects []types.Object
	for _, path := range slices.Sorted(maps.Keys(was)) {
		scope := was[path].Scope()
		for _, name := range slices.DeleteFunc(scope.Names(), func(name string) bool { return !token.IsExported(name) }) {
			o := scope.Lookup(name)
			objects = append(objects, o)
			if is[path] != nil {
				now[o] = is[path].Scope().Lookup(name)
			}
			if _, isType := o.(*types.TypeName); isType && now[o] != nil && nameOf(o.Type()) != nil {
				c.became[nameOf(o.Type())] = types.Unalias(now[o].Type())
			}
		}
	}
	for _, o := range objects {
		if m.shown[o] {
			c.compare(o.Pkg().Name()+"."+o.Name(), o, now[o])
		}
	}
	for _, o := range objects {
		_, isVariable := o.(*types.Var)
		if !m.shown[o] && !isVariable && c.reached[nameOf(o.Type())] {
			c.compare(o.Pkg().Name()+"."+o.Name(), o, now[o])
		}
	}
	slices.Sort(c.breaks)
	return slices.Compact(c.breaks)
}

func nameOf(t types.Type) *types.TypeName {
	if named, ok := types.Unalias(t).(*types.Named); ok {
		return named.Obj()
	}
	return nil
}

func (c *comparison) note(name, format string, args ...any) {
	c.breaks = append(c.breaks, name+": "+fmt.Sprintf(format, args...))
}

func (c *comparison) compare(name string, was, is types.Object) {
	if is == nil {
		c.note(name, "removed")
		return
	}
	if fmt.Sprintf("%T", was) != fmt.Sprintf("%T", is) || !c.same(was.Type(), is.Type()) {
		c.note(name, "changed from %s to %s", was, is)
		return
	}
	if k, ok := was.(*types.Const); ok && !constant.Compare(k.Val(), token.EQL, is.(*types.Const).Val()) {
		c.note(name, "changed its value from %s to %s", k.Val(), is.(*types.Const).Val())
	}
}

// same reports whether code written for one type compiles with the other. It compares the members of the named types that it meets.
func (c *comparison) same(was, is types.Type) bool {
	was, is = types.Unalias(was), types.Unalias(is)
	if fmt.Sprintf("%T", was) != fmt.Sprintf("%T", is) {
		return false
	}
	switch was := was.(type) {
	case *types.Named:
		return c.sameNamed(was, is.(*types.Named))
	case *types.Pointer:
		return c.same(was.Elem(), is.(*types.Pointer).Elem())
	case *types.Slice:
		return c.same(was.Elem(), is.(*types.Slice).Elem())
	case *types.Chan:
		return was.Dir() == is.(*types.Chan).Dir() && c.same(was.Elem(), is.(*types.Chan).Elem())
	case *types.Map:
		return c.same(was.Key(), is.(*types.Map).Key()) && c.same(was.Elem(), is.(*types.Map).Elem())
	case *types.Signature:
		is := is.(*types.Signature)
		return was.Variadic() == is.Variadic() && c.same(was.Params(), is.Params()) && c.same(was.Results(), is.Results())
	case *types.Tuple:
		return slices.EqualFunc(slices.Collect(was.Variables()), slices.Collect(is.(*types.Tuple).Variables()),
			func(a, b *types.Var) bool { return c.same(a.Type(), b.Type()) })
	}
	return was.String() == is.String()
}

func (c *comparison) sameNamed(was, is *types.Named) bool {
	name := was.Obj()
	if name.Pkg() == nil || !strings.HasPrefix(name.Pkg().Path(), module) || name.Pkg().Name() == "aurora" {
		return name.Name() == is.Obj().Name() && fmt.Sprint(name.Pkg()) == fmt.Sprint(is.Obj().Pkg()) &&
			slices.EqualFunc(slices.Collect(was.TypeArgs().Types()), slices.Collect(is.TypeArgs().Types()), c.same)
	}
	if c.became[name] == nil {
		c.became[name] = is
	}
	if !types.Identical(c.became[name], is) {
		return false
	}
	if !c.reached[name] {
		c.reached[name] = true
		c.compareMembers(name.Pkg().Name()+"."+name.Name(), was, is)
	}
	return true
}

func (c *comparison) compareMembers(name string, was, is *types.Named) {
	member := func(o types.Object) {
		found, _, _ := types.LookupFieldOrMethod(is, true, nil, o.Name())
		c.compare(name+"."+o.Name(), o, found)
	}
	switch under := was.Underlying().(type) {
	case *types.Struct:
		for field := range under.Fields() {
			if field.Exported() {
				member(field)
			}
		}
	case *types.Interface:
		// Users may implement it, so it can neither lose a method nor gain one.
		for method := range under.Methods() {
			if method.Exported() {
				member(method)
			}
		}
		if types.NewMethodSet(is).Len() != under.NumMethods() {
			c.note(name, "has another number of methods")
		}
	default:
		if !c.same(under, is.Underlying()) {
			c.note(name, "changed from %s to %s", under, is.Underlying())
		}
	}
	for method := range types.NewMethodSet(types.NewPointer(was)).Methods() {
		if c.manual.words[method.Obj().Name()] {
			member(method.Obj())
		}
	}
}

// .ci/compatibility runs this for each release.
func TestWhatAReleaseShowedKeepsWorking(t *testing.T) {
	if *release == "" {
		t.Skip("it needs -release, which .ci/compatibility gives")
	}
	for _, found := range breaksBetween(t, *release, "../..") {
		t.Error(found)
	}
}

func TestOnlyWhatTheManualReachesCanBreak(t *testing.T) {
	checkout := func(files map[string]string) string {
		dir := t.TempDir()
		files["go.mod"] = "module " + strings.TrimSuffix(module, "/") + "\ngo 1.26\n"
		for name, text := range files {
			path := filepath.Join(dir, name)
			if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		return dir
	}
	was := checkout(map[string]string{
		"README.md": "Call `p.Open` or `p.Gone`, and then `Close`, `Wait` or `Flush`. Unshown is only prose.",
		"p/p.go": `package p
			func Open(Config) *File { return nil }
			func Gone() {}
			func Unshown() {}
			type Config struct { Size int; Mode Mode; Hook Hook; Lost bool }
			type Hook interface{ Call() }
			type Mode int
			const Fast, Slow, Safe Mode = 1, 2, 3
			type File struct{}
			func (*File) Close() {}
			func (*File) Wait() {}
			func (*File) Flush() {}
			func (*File) Secret() {}`,
	})
	is := checkout(map[string]string{
		"p/p.go": `package p
			import "` + module + `p/internal/moved"
			func Open(Config) *File { return nil }
			type Config struct { Size string; Mode Mode; Hook Hook; Added bool }
			type Hook interface{ Call(); More() }
			type Mode int
			const Fast, Slow Mode = 1, 4
			type File = moved.File`,
		"p/internal/moved/moved.go": `package moved
			type File struct{}
			func (*File) Close() {}
			func (*File) Wait(int) {}`,
	})
	var broken []string
	for _, found := range breaksBetween(t, was, is) {
		name, _, _ := strings.Cut(found, ":")
		broken = append(broken, name)
	}
	want := []string{"p.Config.Lost", "p.Config.Size", "p.File.Flush", "p.File.Wait", "p.Gone", "p.Hook", "p.Safe", "p.Slow"}
	if !slices.Equal(broken, want) {
		t.Errorf("the breaks are %q, and should be %q", broken, want)
	}
}
