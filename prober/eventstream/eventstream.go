// Package eventstream reads server-sent events, for the recorder and the guard. Unlike the
// libraries for that, it also hands over a JSON message whose event a careless server never ends.
package eventstream

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/bom"
)

// MediaType is that of an event stream.
const MediaType = "text/event-stream"

// ErrTooLong is returned for an event past the parser's limit.
var ErrTooLong = errors.New("an event is too long")

// Event is one event. Its data has no blanks round it, and may be empty.
type Event struct {
	Name string
	Data []byte
	// Unended is set if the server fell silent after a whole message, without ending its event.
	Unended bool
	// Cut is set if the stream ended within the event, whose data may then be incomplete.
	Cut bool
}

// Parser reads a stream, and then any that resume it.
type Parser struct {
	// Limit bounds an event's data, in bytes.
	Limit int
	// Lull is how long a server may be silent after a whole message before it is taken as it is.
	Lull time.Duration

	// LastID and Retry are what the server has last said about resuming.
	LastID string
	Retry  time.Duration

	// The event so far: line is the one that has not ended yet.
	name       string
	data, line []byte
	afterCR    bool
}

type chunk struct {
	data []byte
	err  error
}

// Read hands over each event until the body ends or visit returns false. The caller must then
// close the body, which may still be being read.
func (p *Parser) Read(body io.Reader, visit func(Event) bool) error {
	p.name, p.data, p.line, p.afterCR = "", nil, nil, false
	chunks, done := make(chan chunk), make(chan struct{})
	defer close(done)
	go readChunks(body, chunks, done)
	silence := time.NewTimer(p.Lull)
	defer silence.Stop()
	for {
		select {
		case <-silence.C:
			if p.holdsWholeMessage() && !visit(p.take(Event{Unended: true})) {
				return nil
			}
		case c := <-chunks:
			if more, err := p.feed(c.data, visit); !more {
				return err
			}
			if c.err != nil {
				return p.finish(c.err, visit)
			}
			silence.Reset(p.Lull)
		}
	}
}

func readChunks(body io.Reader, chunks chan<- chunk, done <-chan struct{}) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := body.Read(buffer)
		select {
		case chunks <- chunk{bytes.Clone(buffer[:n]), err}:
		case <-done:
			return
		}
		if err != nil {
			return
		}
	}
}

// longestFieldName is what a line may have besides its data.
const longestFieldName = len(bom.Mark + "data: ")

// feed takes in what has come. A line ends with CR, LF or both.
func (p *Parser) feed(text []byte, visit func(Event) bool) (more bool, err error) {
	for len(text) > 0 {
		if p.afterCR {
			text, p.afterCR = bytes.TrimPrefix(text, []byte("\n")), false
			continue
		}
		end := bytes.IndexAny(text, "\r\n")
		if end < 0 {
			end = len(text)
		}
		p.line = append(p.line, text[:end]...)
		if len(p.line) > 0 && len(p.data)+len(p.line) > p.Limit+longestFieldName {
			return false, ErrTooLong
		}
		if end == len(text) {
			break
		}
		p.afterCR, text = text[end] == '\r', text[end+1:]
		if len(p.line) > 0 {
			p.endLine()
		} else if !visit(p.take(Event{})) {
			return false, nil
		}
	}
	return true, nil
}

func splitField(line []byte) (field string, value []byte) {
	name, value, _ := bytes.Cut(bom.Trim(line), []byte(":"))
	return string(name), bytes.TrimPrefix(value, []byte(" "))
}

func (p *Parser) endLine() {
	switch field, value := splitField(p.line); field {
	case "event":
		p.name = string(value)
	case "data":
		p.data = append(append(p.data, value...), '\n')
	case "id":
		p.LastID = string(value)
	case "retry":
		if milliseconds, err := strconv.ParseUint(string(value), 10, 24); err == nil {
			p.Retry = time.Duration(milliseconds) * time.Millisecond
		}
	}
	p.line = p.line[:0]
}

// take fills in the event so far, and begins the next.
func (p *Parser) take(e Event) Event {
	p.endLine()
	e.Name, e.Data = cmp.Or(p.name, "message"), bytes.TrimSpace(p.data)
	p.name, p.data, p.line = "", nil, nil
	return e
}

func (p *Parser) holdsWholeMessage() bool {
	message := p.data
	if field, value := splitField(p.line); field == "data" {
		message = append(message, value...)
	} else if len(p.line) > 0 {
		return false
	}
	message = bytes.TrimSpace(message)
	return (bytes.HasSuffix(message, []byte("}")) || bytes.HasSuffix(message, []byte("]"))) && json.Valid(message)
}

func (p *Parser) finish(err error, visit func(Event) bool) error {
	last := p.take(Event{Cut: true})
	if len(last.Data) > 0 {
		visit(last)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
