package observation

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Type is the JSON type of a [Value].
type Type uint8

// The JSON types. Absent, the zero value, is what a failed look-up gives.
const (
	Absent Type = iota
	Null
	Bool
	Number
	String
	Array
	Object
)

// Value is parsed JSON that loses nothing a client could see: keys keep their
// order, case and duplicates, and numbers keep their spelling. Look-ups on the
// wrong type give an absent Value, so they can be chained without checks.
type Value struct {
	Type Type
	// Text is a string's content, or the literal of a number or boolean.
	Text    string
	Items   []Value
	Members []Member
}

// Member is one key of an object, with its value.
type Member struct {
	Key   string
	Value Value
}

// ErrTooDeep is returned for JSON that nests past the depth allowed.
var ErrTooDeep = errors.New("JSON is nested too deeply")

// MaxDepth is the deepest nesting that any configuration can allow.
const MaxDepth = 5000

// Text returns a string Value.
func Text(s string) Value { return Value{Type: String, Text: s} }

// ParseValue parses one JSON document that nests at most maxDepth deep. Bytes
// that are not UTF-8 become U+FFFD, as they do in clients.
func ParseValue(data []byte, maxDepth int) (Value, error) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	p := valueParser{dec: dec, maxDepth: maxDepth}
	v, err := p.value()
	if err != nil {
		return Value{}, err
	}
	end := dec.InputOffset()
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return Value{}, &jsontext.SyntacticError{ByteOffset: end, Err: errors.New("more text follows the JSON document")}
	}
	return v, nil
}

// valueParser gathers children on a shared stack, so that each container is
// allocated once at its final size.
type valueParser struct {
	dec      *jsontext.Decoder
	maxDepth int
	stack    []Member
}

func (p *valueParser) value() (Value, error) {
	tok, err := p.dec.ReadToken()
	if err != nil {
		return Value{}, err
	}
	switch tok.Kind() {
	case 'n':
		return Value{Type: Null}, nil
	case 't', 'f':
		return Value{Type: Bool, Text: tok.String()}, nil
	case '0':
		return Value{Type: Number, Text: tok.String()}, nil
	case '"':
		return Text(tok.String()), nil
	case '[':
		return p.container(Array, ']')
	default:
		return p.container(Object, '}')
	}
}

func (p *valueParser) container(t Type, closer jsontext.Kind) (Value, error) {
	if p.dec.StackDepth() > p.maxDepth {
		return Value{}, fmt.Errorf("%w: more than %d levels", ErrTooDeep, p.maxDepth)
	}
	base := len(p.stack)
	for p.dec.PeekKind() != closer {
		var key string
		if t == Object {
			tok, err := p.dec.ReadToken()
			if err != nil {
				return Value{}, err
			}
			key = tok.String()
		}
		child, err := p.value()
		if err != nil {
			return Value{}, err
		}
		p.stack = append(p.stack, Member{key, child})
	}
	v, children := Value{Type: t}, p.stack[base:]
	p.stack = p.stack[:base]
	if t == Object {
		v.Members = append(v.Members, children...)
	} else if len(children) > 0 {
		v.Items = make([]Value, len(children))
		for i, c := range children {
			v.Items[i] = c.Value
		}
	}
	_, err := p.dec.ReadToken()
	return v, err
}

// Exists reports whether v is present. A JSON null is.
func (v Value) Exists() bool { return v.Type != Absent }

// Get returns an object's member. Of duplicates it gives the last, as most
// clients do; the others are still in Members.
func (v Value) Get(key string) Value {
	for i := len(v.Members) - 1; i >= 0; i-- {
		if v.Members[i].Key == key {
			return v.Members[i].Value
		}
	}
	return Value{}
}

// Str returns a string's content, and "" for any other type.
func (v Value) Str() string {
	if v.Type != String {
		return ""
	}
	return v.Text
}

// BoolOr returns a boolean's value, and fallback for any other type.
func (v Value) BoolOr(fallback bool) bool {
	if v.Type != Bool {
		return fallback
	}
	return v.Text == "true"
}

// Without returns an object less the named members.
func (v Value) Without(keys ...string) Value {
	kept := make([]Member, 0, len(v.Members))
members:
	for _, m := range v.Members {
		for _, key := range keys {
			if m.Key == key {
				continue members
			}
		}
		kept = append(kept, m)
	}
	v.Members = kept
	return v
}

// String returns v as compact JSON.
func (v Value) String() string { return string(v.appendJSON(nil)) }

// MarshalJSON implements [encoding/json.Marshaler]. An absent Value is null.
func (v Value) MarshalJSON() ([]byte, error) { return v.appendJSON(nil), nil }

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (v *Value) UnmarshalJSON(data []byte) (err error) {
	*v, err = ParseValue(data, MaxDepth)
	return err
}

func (v Value) appendJSON(b []byte) []byte {
	switch v.Type {
	case Bool, Number:
		return append(b, v.Text...)
	case String:
		return appendQuoted(b, v.Text)
	case Array:
		b = append(b, '[')
		for i, item := range v.Items {
			if i > 0 {
				b = append(b, ',')
			}
			b = item.appendJSON(b)
		}
		return append(b, ']')
	case Object:
		b = append(b, '{')
		for i, m := range v.Members {
			if i > 0 {
				b = append(b, ',')
			}
			b = m.Value.appendJSON(append(appendQuoted(b, m.Key), ':'))
		}
		return append(b, '}')
	default:
		return append(b, "null"...)
	}
}

func appendQuoted(b []byte, s string) []byte {
	// The only error is for invalid UTF-8, which has been replaced by then.
	b, _ = jsontext.AppendQuote(b, s)
	return b
}

// Path locates something within a manifest. It is a JSON pointer in which a
// list's items go by name, so that it survives reordering:
//
//	/tools/read_file/inputSchema/properties/path/description
type Path string

// Key returns the path of a member or named item under p.
func (p Path) Key(key string) Path {
	if strings.ContainsAny(key, "~/") {
		key = strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1")
	}
	return p + "/" + Path(key)
}

// KeyIn returns the key that one step of a path stands for. It undoes the escapes of [Path.Key].
func KeyIn(step string) string {
	return strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")
}

// Index returns the path of an array element under p.
func (p Path) Index(i int) Path { return p + "/" + Path(strconv.Itoa(i)) }
