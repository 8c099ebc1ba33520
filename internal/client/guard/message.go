package guard

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	mostMessage = 256 << 20
	// mostListing bounds one page of a list, which is parsed whole, and mostDepth its nesting.
	mostListing = 16 << 20
	mostDepth   = permit.MostDepth
)

// The codes of the errors that the guard gives.
const (
	codeInvalidRequest = -32600
	codeNoMethod       = -32601
	codeInvalidParams  = -32602
	codeInternal       = -32603
	codeNotAllowed     = -32003
)

// The errors of a message quote none of it, since it may hold arguments or results.
var (
	errNotJSON  = errors.New("it is not one JSON-RPC message in UTF-8")
	errRepeated = errors.New("it repeats a key, so parsers would read it differently")
	errCase     = errors.New("it spells a key in another case, so parsers would read it differently")
	errShape    = errors.New("it is neither plainly a request nor plainly a reply")
	errText     = errors.New("it has a broken character where parsers would read it differently")
	errTooLong  = fmt.Errorf("a message is longer than the limit of %d MiB", mostMessage>>20)
)

// message is one JSON-RPC message. Its parts point into raw.
type message struct {
	raw                         []byte
	id, params, result, failure jsontext.Value
	method                      string
}

func (m message) isRequest() bool { return m.method != "" && m.id != nil }

// isNoise holds for an object that makes no claim to be a reply, such as a line of a
// log that gives the id of the request at hand.
func (m message) isNoise() bool {
	version, _ := members(m.raw, "jsonrpc") // it has been read before
	return version[0] == nil && m.result == nil && m.failure == nil
}

// key is the same for two ids that every parser takes for the same.
func (m message) key() string { return keyOf(m.id) }

func keyOf(id jsontext.Value) string {
	if id.Kind() == '"' {
		return strconv.Quote(textOf(id))
	}
	return observation.Value{Type: observation.Number, Text: string(id)}.Canonical().Text
}

// textOf returns a string's content, and "" for any other value.
func textOf(v jsontext.Value) string {
	text, err := jsontext.AppendUnquote(nil, v)
	if err != nil {
		return ""
	}
	return string(text)
}

// members returns the named members of an object, in the order of the names.
// It refuses a repeated key at any depth, and any of the names in another case.
// What was read before an error is still returned.
func members(object []byte, names ...string) ([]jsontext.Value, error) {
	found := make([]jsontext.Value, len(names))
	// Half of a surrogate pair is common in results that were cut short, and decides nothing there.
	dec := jsontext.NewDecoder(bytes.NewBuffer(object), jsontext.AllowInvalidUTF8(true))
	if open, err := dec.ReadToken(); err != nil || open.Kind() != '{' {
		return found, errNotJSON
	}
	for dec.PeekKind() != '}' {
		token, err := dec.ReadToken()
		if err != nil {
			return found, syntaxError(err)
		}
		key := token.String()
		value, err := dec.ReadValue()
		if err != nil {
			return found, syntaxError(err)
		}
		if i := slices.IndexFunc(names, func(name string) bool { return sameFolded(name, key) }); i >= 0 {
			if key != names[i] {
				return found, errCase
			}
			end := int(dec.InputOffset())
			found[i] = object[end-len(value) : end]
		}
	}
	_, _ = dec.ReadToken() // it is the brace that was peeked at
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return found, errNotJSON
	}
	return found, nil
}

// sameFolded also holds where a parser would end the key at a NUL, or drop a broken character.
func sameFolded(name, key string) bool {
	key, _, _ = strings.Cut(key, "\x00")
	return strings.EqualFold(name, strings.ReplaceAll(key, "\ufffd", ""))
}

func syntaxError(err error) error {
	if errors.Is(err, jsontext.ErrDuplicateName) {
		return errRepeated
	}
	return errNotJSON
}

// parse reads one message. With an error, it still has the id and the method if
// they can be made out, so that whoever waits can be told.
func parse(raw []byte) (message, error) {
	parts, err := members(raw, "id", "method", "params", "result", "error")
	m := message{raw: raw, id: parts[0], method: textOf(parts[1]), params: parts[2], result: parts[3], failure: parts[4]}
	answers := len(m.result) > 0 != (len(m.failure) > 0 && m.failure.Kind() != 'n')
	switch {
	case err != nil:
		if lenient, err := observation.ParseValue(raw, mostDepth); err == nil && lenient.Get("id").Exists() {
			m.id, m.method = jsontext.Value(lenient.Get("id").String()), lenient.Get("method").Str()
		}
	case !utf8.Valid(raw), bytes.IndexByte(raw, '\r') >= 0: // some readers end a line there
		err = errText
	case m.id != nil && !isValidID(m.id):
		m.id, err = nil, errShape
	case parts[1] != nil && !m.isValidRequest():
		err = errShape
	case parts[1] == nil && !answers:
		err = errShape
	}
	return m, err
}

// isValidID holds for a string, a number or null.
func isValidID(id jsontext.Value) bool {
	switch id.Kind() {
	case '"', '0', 'n':
		return id.IsValid()
	default:
		return false
	}
}

// isValidRequest holds for a request or a notification that names a method and carries no answer.
func (m message) isValidRequest() bool {
	named := m.method != "" && !strings.ContainsRune(m.method, 0)
	return named && m.result == nil && m.failure == nil
}

// split returns the messages of a line, which in one revision may be a batch.
func split(line []byte) (parts [][]byte, batch bool) {
	if line[0] != '[' {
		return [][]byte{line}, false
	}
	lenient := []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
	if !jsontext.Value(line).IsValid(lenient...) {
		return [][]byte{line}, false
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(line), lenient...)
	for _, _ = dec.ReadToken(); dec.PeekKind() != ']'; {
		value, _ := dec.ReadValue() // the line is valid
		parts = append(parts, value.Clone())
	}
	return parts, true
}

// join undoes split. It is nil when no message is left.
func join(parts [][]byte, batch bool) []byte {
	switch {
	case len(parts) == 0:
		return nil
	case batch:
		return slices.Concat([]byte("["), bytes.Join(parts, []byte(",")), []byte("]"))
	}
	return parts[0]
}

func quoted(text string) string { return observation.Text(text).String() }

func errorReply(id jsontext.Value, code int, text string) []byte {
	if id == nil {
		id = jsontext.Value("null")
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%s}}`, id, code, quoted(text))
}

func resultReply(id jsontext.Value, result string) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":%s}`, id, result)
}

// eachLine hands over each line, without its end, until visit returns false. The
// line is the visitor's to keep.
func eachLine(r io.Reader, visit func(line []byte) bool) error {
	buffered := bufio.NewReaderSize(r, 64<<10)
	for {
		var line []byte
		chunk, err := []byte(nil), bufio.ErrBufferFull
		for errors.Is(err, bufio.ErrBufferFull) {
			if chunk, err = buffered.ReadSlice('\n'); len(line)+len(chunk) > mostMessage {
				return errTooLong
			}
			line = append(line, chunk...)
		}
		if len(line) > 0 && !visit(bytes.TrimRight(line, "\r\n")) || errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// eachMessage is [eachLine] for lines that are not blank.
func eachMessage(r io.Reader, visit func(line []byte)) error {
	return eachLine(r, func(line []byte) bool {
		line = bytes.Trim(line, " \t")
		if len(line) > 0 {
			visit(line)
		}
		return true
	})
}
