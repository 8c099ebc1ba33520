package recorder

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	// mostRequests is how many of a server's own requests are answered.
	mostRequests = 100
	noiseKept    = 16 << 10
)

// frame is one JSON-RPC message, read as a case-sensitive client reads it.
type frame struct {
	method                  string
	id, params, result, err []byte
	// oddKey is a key that a careless client would take for one of the above.
	oddKey string
	// twoResults is set when clients may differ in which result they take.
	twoResults bool
}

func (f *frame) failure() *rpcError {
	body, _ := observation.ParseValue(f.err, observation.MaxDepth) // it parsed as part of the frame
	return &rpcError{body}
}

// each calls visit for every member of an object, or with no key for every
// element of an array. It reports whether data was one whole value of that kind.
func each(data []byte, kind jsontext.Kind, visit func(key string, value []byte)) bool {
	dec := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if open, err := dec.ReadToken(); err != nil || open.Kind() != kind {
		return false
	}
	for next := dec.PeekKind(); next != '}' && next != ']'; next = dec.PeekKind() {
		var key string
		if kind == '{' {
			name, err := dec.ReadToken()
			if err != nil {
				return false
			}
			key = name.String()
		}
		value, err := dec.ReadValue()
		if err != nil {
			return false
		}
		end := int(dec.InputOffset())
		visit(key, data[end-len(value):end])
	}
	_, err := dec.ReadToken()
	return err == nil && len(bytes.TrimSpace(data[dec.InputOffset():])) == 0
}

func unquote(value []byte) (string, bool) {
	if !bytes.HasPrefix(value, []byte(`"`)) {
		return "", false
	}
	text, _ := jsontext.AppendUnquote(nil, value) // invalid UTF-8 is replaced
	return string(text), true
}

func parseFrame(data []byte) (f frame, ok bool) {
	var (
		versioned bool
		anyResult []byte
	)
	ok = each(data, '{', func(key string, value []byte) {
		if strings.EqualFold(key, "result") {
			f.twoResults = f.twoResults || anyResult != nil && !bytes.Equal(anyResult, value)
			anyResult = value
		}
		if string(value) == "null" {
			value = nil
		}
		switch key {
		case "jsonrpc":
			versioned = true
		case "id":
			f.id = value
		case "method":
			f.method, _ = unquote(value)
		case "params":
			f.params = value
		case "result":
			f.result = value
		case "error":
			f.err = value
		default:
			if strings.EqualFold(key, "result") || strings.EqualFold(key, "error") || strings.EqualFold(key, "id") {
				f.oddKey = key
			}
		}
	})
	isReply := f.id != nil && (f.result != nil || f.err != nil)
	return f, ok && (versioned || isReply)
}

// admit takes one message from the server, and returns the lines that the
// transport should see in its place. A reply with no id is taken to answer the
// request asked, where the transport knows which that is.
func (s *Session) admit(message []byte, asked int64) (receipts []string) {
	message = bytes.TrimSpace(message)
	start := bytes.IndexByte(message, '{')
	if start < 0 || !bytes.Contains(message, []byte(`"jsonrpc"`)) && !bytes.Contains(message, []byte(`"id"`)) {
		s.skip(message)
		return nil
	}
	depth, values := observation.Measure(message[start:])
	if most := min(s.config.Limits.Depth, observation.MaxDepth); depth > most {
		s.end(fault.Limit("depth", "a message nests JSON more than %d levels deep", most))
		return nil
	}
	if most := s.config.Limits.Values; s.values.Add(int64(values)) > int64(most) {
		s.end(tooManyValues(most))
		return nil
	}
	take := func(data []byte) bool {
		f, ok := parseFrame(data)
		if ok {
			if receipt := s.accept(f, asked); receipt != "" {
				receipts = append(receipts, receipt)
			}
		}
		return ok
	}
	if message[0] == '[' && each(message, '[', func(_ string, element []byte) { take(element) }) {
		s.quirk("batched_reply", "")
		return receipts
	}
	// A banner with no newline runs into the first message.
	for range 4 {
		if take(message[start:]) {
			s.skip(message[:start])
			return receipts
		}
		next := bytes.Index(message[start+1:], []byte(`{"`))
		if next < 0 {
			break
		}
		start += next + 1
	}
	s.skip(message)
	return receipts
}

func tooManyValues(most int) error {
	return fault.Limit("values", "the server's lists hold more than %d JSON values", most)
}

func (s *Session) skip(text []byte) {
	s.mu.Lock()
	keep := len(text) > 0 && len(s.noise) < noiseKept
	if keep {
		s.noise = append(append(s.noise, text[:min(len(text), noiseKept)]...), '\n')
	}
	s.mu.Unlock()
	if keep {
		s.quirk("stray_output", string(text))
	}
}

func (s *Session) accept(f frame, asked int64) (receipt string) {
	if f.oddKey != "" {
		s.quirk("ambiguous_envelope", f.oddKey)
	}
	if strings.HasSuffix(f.method, "/list_changed") {
		select {
		case s.changed <- struct{}{}:
		default:
		}
	}
	if f.method == elicitation {
		request, _ := observation.ParseValue(f.params, observation.MaxDepth) // then it asks for nothing
		if asksConsent(request) {
			s.confirmations.Add(1)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.method != "" {
		if f.id == nil || s.requests >= mostRequests || bytes.ContainsAny(f.id, "\r\n") {
			return ""
		}
		s.requests++
		return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%s}`, f.id, encode(f.method))
	}
	id := asked
	if n, err := strconv.ParseFloat(strings.Trim(string(f.id), `"`), 64); err == nil {
		id = int64(n)
	}
	if earlier, waiting := s.pending[id]; !waiting || earlier != nil {
		return ""
	}
	f.result, f.err = bytes.Clone(f.result), bytes.Clone(f.err)
	s.pending[id] = &f
	if f.twoResults {
		s.twoResults.Store(true)
	}
	if f.result == nil {
		return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"error":{"code":-32603,"message":""}}`, id)
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"result":{}}`, id)
}

// meter counts what is read against the conversation's limit.
type meter struct {
	io.Reader
	session *Session
}

func (m meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if most := m.session.config.Limits.ConversationBytes; m.session.read.Add(int64(n)) > most {
		m.session.end(fault.Limit("conversation_bytes", "the server sent more than %d bytes in all", most))
		return 0, io.ErrUnexpectedEOF
	}
	return n, err
}

func (s *Session) tooLong() {
	s.end(fault.Limit("message_bytes", "the server sent a message of more than %d bytes", s.config.Limits.MessageBytes))
}

// lines reads a stream to its end or the session's, within the limits.
func (s *Session) lines(r io.Reader, visit func(line []byte) bool) {
	scanner := bufio.NewScanner(meter{r, s})
	scanner.Buffer(nil, int(s.config.Limits.MessageBytes)+1)
	// The scanner offers a long line again as it grows. Searching only what is
	// new keeps the time in proportion to its length.
	searched := 0
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	})
	for s.life.Err() == nil && scanner.Scan() && visit(scanner.Bytes()) {
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		s.tooLong()
	}
}
