package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/app/describe"
	"github.com/mcpsonde/mcpsonde/internal/buildinfo"
	"github.com/mcpsonde/mcpsonde/internal/daemon/access"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

//go:embed templates assets
var files embed.FS

// pages holds each page's template by name. Every one fills in the layout's "main".
var pages = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("layout.html").Funcs(functions()).ParseFS(files, "templates/shared/*.html"))
	names, _ := fs.Glob(files, "templates/*.html") // the pattern is well formed
	parsed := map[string]*template.Template{}
	for _, name := range names {
		page := strings.TrimSuffix(path.Base(name), ".html")
		parsed[page] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return parsed
})

func functions() template.FuncMap {
	style, _ := files.ReadFile("assets/style.css") // it is embedded
	styleLink := fmt.Sprintf("/assets/style.css?%.6x", sha256.Sum256(style))
	return template.FuncMap{
		"text":       text,
		"lines":      lines,
		"code":       code,
		"traits":     phrase.Traits,
		"versions":   phrase.Versions,
		"via":        phrase.Via,
		"line":       visible.Line,
		"cut":        visible.Cut,
		"join":       strings.Join,
		"prose":      prose,
		"sentence":   sentence,
		"words":      func(id any) string { return phrase.Words(plain(id)) },
		"plain":      plain,
		"moment":     phrase.Moment,
		"ago":        ago,
		"stamp":      func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
		"every":      func(d time.Duration) string { return config.Duration(d).String() },
		"count":      phrase.Count,
		"percent":    phrase.Percent,
		"name":       phrase.Name,
		"short":      trust.ShortDigest,
		"listed":     phrase.Listed,
		"read":       phrase.Read,
		"launch":     phrase.Launch,
		"through":    phrase.Through,
		"tactics":    phrase.Tactics,
		"doings":     phrase.Doings,
		"decision":   describe.Decision,
		"order":      describe.Order,
		"lastDay":    phrase.End,
		"serverLink": phrase.ServerLink,
		"diffLink":   phrase.DiffLink,
		"stepLink":   stepLink,
		"pointLink":  phrase.PointLink,
		"styleLink":  func() string { return styleLink },
		"release":    buildinfo.Version,
	}
}

// plain returns the value of any string type, or of a pointer to one. Templates
// can call no generic function.
func plain(id any) string { return reflect.Indirect(reflect.ValueOf(id)).String() }

// frame is a page with what surrounds it.
type frame[T any] struct {
	Title, Path, Here string
	Session           *access.Session
	SignOutCSRFToken  string
	Page              T
}

// show writes a whole page or, if it returns an error, nothing.
func show[T any](v *visit, status int, name, title string, page T) error {
	f := frame[T]{
		Title:            title,
		Path:             v.r.URL.Path,
		Here:             ownPage(v.r.URL.RequestURI()),
		Session:          v.session,
		SignOutCSRFToken: v.csrfToken("/sign-out"),
		Page:             page,
	}
	var out bytes.Buffer
	if err := pages()[name].Execute(&out, f); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = out.WriteTo(v.w) // the reader has gone
	return nil
}

func (v *visit) asset() error {
	name := v.r.PathValue("name")
	data, err := files.ReadFile("assets/" + name)
	if err != nil {
		return errNoPage
	}
	v.w.Header().Set("Cache-Control", "max-age=86400")
	http.ServeContent(v.w, v.r, name, time.Time{}, bytes.NewReader(data))
	return nil
}
