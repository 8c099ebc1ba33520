package web

import (
	"fmt"
	"html/template"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/mcpsonde/mcpsonde/internal/text/visible"
)

// The functions here are the only ones that make markup outside a template.
// Each escapes its text first, and then adds tags of its own.

var (
	revealed  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`⟨(U\+|hidden: |\d+ blanks)[^⟨⟩]*⟩`) })
	backticks = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("`([^`]+)`") })
)

// text returns hostile text as one line, with its hidden characters named and marked.
func text(s string) template.HTML { return marked(visible.Line(s)) }

// lines is like [text], but keeps line breaks.
func lines(s string) template.HTML { return marked(visible.Block(s)) }

// code is like [text], for a line of code.
func code(s string) template.HTML { return marked(visible.Code(s)) }

func marked(shown string) template.HTML {
	return template.HTML(revealed().ReplaceAllString(template.HTMLEscapeString(shown), `<span class="unseen">$0</span>`))
}

// prose is for our own messages, in which backticks enclose code. They may quote hostile text.
func prose(s string) template.HTML {
	return template.HTML(backticks().ReplaceAllString(template.HTMLEscapeString(visible.Line(s)), "<code>$1</code>"))
}

// sentence makes a sentence of an error's message. A first word that is a name
// keeps its spelling.
func sentence(message string) string {
	word, _, _ := strings.Cut(message, " ")
	if initial, size := utf8.DecodeRuneInString(word); size > 0 && !strings.ContainsAny(word, ":./_-") {
		message = string(unicode.ToUpper(initial)) + message[size:]
	}
	if strings.HasSuffix(message, "?") {
		return message
	}
	return strings.TrimSuffix(message, ".") + "."
}

// ago tells of the last few weeks in round figures, and of other times by date.
func ago(t time.Time) string {
	const day = 24 * time.Hour
	age := time.Since(t)
	switch {
	case age < -time.Minute || age >= 30*day:
		return t.UTC().Format(time.DateOnly)
	case age < time.Minute:
		return "just now"
	case age < time.Hour:
		return fmt.Sprintf("%d min ago", age/time.Minute)
	case age < 2*day:
		return fmt.Sprintf("%d h ago", age/time.Hour)
	default:
		return fmt.Sprintf("%d days ago", age/day)
	}
}

// stepLink returns the path of the diff that brought a release about or, with
// no version, the server's latest.
func stepLink(server, version string) string {
	link := "/diff?id=" + url.QueryEscape(server)
	if version != "" {
		link += "&to=@" + url.QueryEscape(version)
	}
	return link
}
