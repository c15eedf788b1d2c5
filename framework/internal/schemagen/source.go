package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strconv"
	"strings"
)

// source is what reflection cannot tell of a package.
type source struct {
	// comments is keyed by "Type" and "Type.Field".
	comments map[string]string
	// values has the string constants of each type, and constants their values by name.
	values    map[string][]string
	constants map[string]string
}

func readSource(dir string) (source, error) {
	src := source{comments: map[string]string{}, values: map[string][]string{}, constants: map[string]string{}}
	paths, _ := filepath.Glob(filepath.Join(dir, "*.go"))
	if len(paths) == 0 {
		return src, fmt.Errorf("%s has no Go files", dir)
	}
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return src, err
		}
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.GenDecl); ok {
				src.add(decl)
			}
		}
	}
	return src, nil
}

func (src source) add(decl *ast.GenDecl) {
	for _, s := range decl.Specs {
		switch s := s.(type) {
		case *ast.TypeSpec:
			src.comments[s.Name.Name] = oneLine(decl.Doc)
			if structure, ok := s.Type.(*ast.StructType); ok {
				for _, field := range structure.Fields.List {
					for _, name := range field.Names {
						src.comments[s.Name.Name+"."+name.Name] = oneLine(field.Doc)
					}
				}
			}
		case *ast.ValueSpec:
			typ, named := s.Type.(*ast.Ident)
			for i, value := range s.Values {
				if literal, ok := value.(*ast.BasicLit); ok && named && decl.Tok == token.CONST && literal.Kind == token.STRING {
					text, _ := strconv.Unquote(literal.Value)
					src.values[typ.Name] = append(src.values[typ.Name], text)
					src.constants[s.Names[i].Name] = text
				}
			}
		}
	}
}

func oneLine(comment *ast.CommentGroup) string {
	return strings.Join(strings.Fields(comment.Text()), " ")
}
