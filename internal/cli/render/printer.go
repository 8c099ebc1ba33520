// Package render writes results as text, JSON, Markdown or SARIF. Whatever came
// from a server passes through package visible on its way out.
package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/mcpsonde/mcpsonde/internal/text/visible"
)

// Format is a way to write results.
type Format string

// The formats.
const (
	Text     Format = "text"
	JSON     Format = "json"
	Markdown Format = "markdown"
	SARIF    Format = "sarif"
	// CycloneDX is only for the tree of a report.
	CycloneDX Format = "cyclonedx"
)

// ParseFormat checks a format's name.
func ParseFormat(name string) (Format, error) {
	if !slices.Contains([]Format{Text, JSON, Markdown, SARIF, CycloneDX}, Format(name)) {
		return "", fmt.Errorf("there is no format %q: use text, json, markdown or sarif", name)
	}
	return Format(name), nil
}

// Options says how to print.
type Options struct {
	Format Format
	Colour bool
	// Width is the column at which text wraps. Zero, for a pipe, means never.
	Width int
	// Verbose shows what is otherwise folded or cut short.
	Verbose bool
	// SingleRun makes a SARIF log one run, without what is waived.
	SingleRun bool
}

// Printer writes results one after another. It must be closed: a SARIF log is
// one document however many results it holds.
type Printer struct {
	Options
	out     io.Writer
	printed int
	runs    []*sarif.Run
	// subjects names the server of each run that is about one.
	subjects map[*sarif.Run]string
	err      error
}

// NewPrinter returns a printer that writes to out.
func NewPrinter(out io.Writer, o Options) *Printer {
	return &Printer{Options: o, out: out, subjects: map[*sarif.Run]string{}}
}

// view is one result in each format.
type view[T any] struct {
	data T
	// write serves both text and Markdown. A result with a layout of its own sets the next two instead.
	write    func(writer)
	text     func(*terminal)
	markdown func(*page)
	// sarif may be nil for a result that has no findings.
	sarif func() *sarif.Run
	// subject is the server that it is about, if there is just one.
	subject string
	// oneLine results need no blank line between them in text.
	oneLine bool
}

func show[T any](p *Printer, v view[T]) {
	var b bytes.Buffer
	if v.write != nil {
		v.text = func(t *terminal) { v.write(t) }
		v.markdown = func(m *page) { v.write(m) }
	}
	separate := p.Format == Markdown || p.Format == Text && !v.oneLine
	if p.printed > 0 && separate {
		b.WriteByte('\n')
	}
	p.printed++
	switch {
	case p.Format == Text:
		v.text(&terminal{Options: p.Options, b: &b})
	case p.Format == Markdown:
		v.markdown(&page{Options: p.Options, b: &b})
	case p.Format == JSON, p.Format == CycloneDX:
		p.fail(visible.WriteJSON(&b, v.data))
	case v.sarif != nil:
		run := v.sarif()
		p.runs = append(p.runs, run)
		p.subjects[run] = v.subject
	default:
		p.runs = append(p.runs, dataRun(v.data))
	}
	_, err := b.WriteTo(p.out)
	p.fail(err)
}

func (p *Printer) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

// Close finishes the output and returns the first error in writing it.
func (p *Printer) Close() error {
	if len(p.runs) > 0 {
		log := sarif.NewReport()
		if p.SingleRun {
			p.runs = []*sarif.Run{singleRun(p.runs, p.subjects)}
		}
		assignCategories(p.runs)
		log.Runs, p.runs = p.runs, nil
		p.fail(visible.WriteJSON(p.out, log))
	}
	return p.err
}

// SBOM prints a CycloneDX document.
func (p *Printer) SBOM(document json.RawMessage) { show(p, view[json.RawMessage]{data: document}) }

// Message prints one sentence, or data in the formats that programs read.
func Message[T any](p *Printer, data T, sentence string) {
	show(p, view[T]{data: data, write: func(w writer) { w.sentence(sentence) }, oneLine: true})
}
