package dashboard

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/internal/htmlreport"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

//go:embed templates assets
var files embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(htmlreport.Templates().Funcs(template.FuncMap{
		"line":   textfmt.OneLine,
		"state":  func(o spec.Object) htmlreport.Look { return htmlreport.LookOfPhase(explain.PhaseOf(o)) },
		"gist":   func(o spec.Object) string { return htmlreport.Gist(o, explain.Input{Now: time.Now().UTC()}) },
		"moment": func(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" },
		"since":  func(t time.Time) string { return between(t, time.Time{}) },
		"took":   between,
		"lower":  strings.ToLower,
		"queue":  func(o spec.Object) string { return strings.TrimPrefix(queueOf(o), "root.") },
	}).ParseFS(files, "templates/*"))
})

// between is "" for what has not begun, and counts up to now for what has not ended.
func between(from, to time.Time) string {
	if from.IsZero() {
		return ""
	}
	return textfmt.Span(cmp.Or(to, time.Now()).Sub(from).Truncate(100 * time.Millisecond))
}

// frame is what a page's template is given.
type frame struct {
	*visit
	Template, Title string
	// Live has the script ask for the page again and again.
	Live bool
	Data any
}

// render sends nothing if the template fails.
func (v *visit) render(status int, f frame) error {
	f.visit = v
	var page bytes.Buffer
	if err := templates().ExecuteTemplate(&page, f.Template, f); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = page.WriteTo(v.w) // the reader has left
	return nil
}

var problems = map[int]string{
	http.StatusUnauthorized: "You are not signed in", http.StatusForbidden: "You do not have access", http.StatusNotFound: "There is nothing here",
}

// fail shows an error as a page. One that may pass is live, so the page recovers by itself.
func (v *visit) fail(err error) {
	if v.ctx.Err() != nil {
		err = context.Cause(v.ctx)
	}
	status := framework.ErrorCodeOf(err).HTTPStatus()
	if status == http.StatusUnauthorized && v.HasForm {
		err = v.askToSignIn(err)
	} else {
		err = v.render(status, frame{
			Template: "problem", Title: cmp.Or(problems[status], "That did not work"), Data: sentence(err.Error()),
			Live: v.IsRead() && status >= http.StatusInternalServerError,
		})
	}
	if err != nil {
		http.Error(v.w, err.Error(), http.StatusInternalServerError)
	}
}

func sentence(text string) string {
	text = textfmt.Clean(text, "")
	first, size := utf8.DecodeRuneInString(text)
	if strings.ContainsRune(text[:max(0, strings.IndexByte(text, ' '))], '/') { // It begins with a name.
		return text + "."
	}
	return string(unicode.ToUpper(first)) + text[size:] + "."
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	content, err := files.ReadFile("assets/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	if name == "style.css" {
		content = append([]byte(htmlreport.Style()), content...)
	}
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
