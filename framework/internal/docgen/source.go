package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
)

// source is what reflection cannot tell of a package.
type source struct {
	// doc is the package's comment.
	doc string
	// comments is keyed by "Name" and "Type.Field".
	comments map[string]string
	// declarations has the exported types, constants and variables, in the order of the files.
	declarations []declaration
}

type declaration struct {
	token token.Token
	name  string
	// typ is the type that a constant is declared with, and value its value if that is a number or a string.
	typ, value string
}

func readSource(root, dir string) (source, error) {
	src := source{comments: map[string]string{}}
	paths, _ := filepath.Glob(filepath.Join(root, dir, "*.go"))
	if len(paths) == 0 {
		return src, fmt.Errorf("%s has no Go files", dir)
	}
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return src, err
		}
		src.doc += file.Doc.Text()
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.GenDecl); ok {
				src.add(decl)
			}
		}
	}
	return src, nil
}

func (src *source) add(decl *ast.GenDecl) {
	shared := decl.Doc
	if decl.Lparen.IsValid() { // The comment of a group describes none of its members.
		shared = nil
	}
	for _, s := range decl.Specs {
		switch s := s.(type) {
		case *ast.TypeSpec:
			src.declare(declaration{token: decl.Tok, name: s.Name.Name}, cmp.Or(s.Doc, shared))
			if structure, ok := s.Type.(*ast.StructType); ok {
				src.addFields(s.Name.Name, structure)
			}
		case *ast.ValueSpec:
			for i, value := range s.Values {
				d := declaration{token: decl.Tok, name: s.Names[i].Name, value: literal(value)}
				if s.Type != nil {
					d.typ = types.ExprString(s.Type)
				}
				src.declare(d, cmp.Or(s.Doc, s.Comment, shared))
			}
		}
	}
}

func (src *source) declare(d declaration, comment *ast.CommentGroup) {
	if token.IsExported(d.name) {
		src.declarations = append(src.declarations, d)
		src.comments[d.name] = oneLine(comment.Text())
	}
}

// addFields gives a field that has no comment the one before it, if that names it.
func (src *source) addFields(typ string, structure *ast.StructType) {
	var last string
	for _, field := range structure.Fields.List {
		last = cmp.Or(oneLine(field.Doc.Text()), last)
		for _, name := range field.Names {
			if field.Doc != nil || slices.Contains(goName.FindAllString(last, -1), name.Name) {
				src.comments[typ+"."+name.Name] = last
			}
		}
	}
}

// literal returns the text of a number or a string, and "" for any other expression.
func literal(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.BasicLit:
		return strings.Trim(e.Value, `"`)
	case *ast.UnaryExpr:
		return e.Op.String() + literal(e.X)
	}
	return ""
}

// constants returns those that are declared with a type.
func (src source) constants(typ string) (found []declaration) {
	for _, d := range src.declarations {
		if d.token == token.CONST && d.typ == typ && typ != "" && d.value != "" {
			found = append(found, d)
		}
	}
	return found
}

// value returns that of a constant, or "".
func (src source) value(name string) string {
	for _, d := range src.declarations {
		if d.token == token.CONST && d.name == name {
			return d.value
		}
	}
	return ""
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
