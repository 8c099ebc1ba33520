package recorder

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/bom"
)

// lull is how long a body may stay open and silent after a whole message, before
// the message is taken without the end that should have followed it.
const lull = 500 * time.Millisecond

// careless is the quirk of an answer that is whole, but not framed as HTTP says.
const careless = "careless_http"

// unzipped undoes gzip, by the content rather than by what the headers claim.
func unzipped(body io.Reader) *bufio.Reader {
	r := bufio.NewReader(body)
	if first, _ := r.Peek(1); len(first) == 0 || first[0] != 0x1f {
		return r
	}
	inner, err := gzip.NewReader(r)
	if err != nil {
		return r
	}
	inner.Multistream(false)
	return bufio.NewReader(&members{Reader: inner, from: r})
}

// members reads one gzip member after another. Unlike [gzip.Reader], it hands
// over the end of one before it waits for the next.
type members struct {
	*gzip.Reader
	from  *bufio.Reader
	ended bool
}

func (m *members) Read(p []byte) (int, error) {
	if m.ended {
		if err := m.Reset(m.from); err != nil {
			return 0, err
		}
		m.Multistream(false)
	}
	n, err := m.Reader.Read(p)
	m.ended = errors.Is(err, io.EOF)
	if m.ended {
		return n, nil
	}
	return n, err
}

// isStream tells an event stream from a JSON body by how it begins, and
// otherwise by what it was declared to be.
func isStream(r *bufio.Reader, declared bool) bool {
	for n := 1; n < 64; n++ {
		start, err := r.Peek(n)
		if err != nil {
			break
		}
		switch string(bytes.TrimLeft(start, " \t\r\n"+bom.Mark)) {
		case "{", "[":
			return false
		case ":", "data:", "event:", "id:", "retry:":
			return true
		}
	}
	return declared
}

// framed passes a JSON body on, and mends its end. If it breaks off, or falls silent,
// just after a whole message, that message is ended as it should have been.
type framed struct {
	session *Session
	chunks  chan chunk
	// open is all that has come, and ready what is yet to be read.
	open, ready []byte
	err         error
}

type chunk struct {
	data []byte
	err  error
}

// frameBody reads a body until done is closed.
func (s *Session) frameBody(body io.Reader, done <-chan struct{}) io.Reader {
	f := &framed{session: s, chunks: make(chan chunk)}
	go func() {
		defer close(f.chunks)
		for buffer := make([]byte, 32<<10); ; {
			n, err := body.Read(buffer)
			select {
			case f.chunks <- chunk{bytes.Clone(buffer[:n]), err}:
			case <-done:
				return
			}
			if err != nil {
				return
			}
		}
	}()
	return f
}

func (f *framed) Read(p []byte) (int, error) {
	silence := time.After(lull)
	for len(f.ready) == 0 && f.err == nil {
		select {
		case c, open := <-f.chunks:
			f.ready, f.open = c.data, append(f.open, c.data...)
			f.err = c.err
			if !open {
				f.err = io.ErrClosedPipe
			} else if c.err != nil && !errors.Is(c.err, io.EOF) && f.whole() {
				f.session.quirk(careless, "the body broke off after the reply")
				f.err = io.EOF
			}
		case <-silence:
			if !f.whole() {
				continue
			}
			f.session.quirk(careless, "the reply was not ended")
			f.err = io.EOF
		}
	}
	n := copy(p, f.ready)
	f.ready = f.ready[n:]
	if len(f.ready) > 0 {
		return n, nil
	}
	return n, f.err
}

// whole reports whether what is open is one complete message.
func (f *framed) whole() bool {
	message := bytes.TrimSpace(bom.Trim(f.open))
	return (bytes.HasSuffix(message, []byte("}")) || bytes.HasSuffix(message, []byte("]"))) && json.Valid(message)
}
