// Package strictyaml reads the YAML files that an operator writes: a policy, the
// settings and waivers. Nothing in such a file is passed over or rounded, and an
// error gives the line and the key. It lies here because package policies may
// import nothing of the application.
package strictyaml

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Decode lays the one document in text over the struct that into points to. A
// text with no document changes nothing.
func Decode[T any](text []byte, into *T) error {
	root, err := onlyDocument(text)
	if err != nil || root == nil {
		return withLikelyCause(err, text)
	}
	c := checker{checked: map[use]bool{}}
	if err := c.check(root, reflect.TypeFor[T](), ""); err != nil {
		return withLikelyCause(err, text)
	}
	return root.Decode(into)
}

// withLikelyCause points out what pasting leaves in a file, and the parser does not name.
func withLikelyCause(err error, text []byte) error {
	if err == nil {
		return nil
	}
	for i, line := range strings.Split(string(text), "\n") {
		switch content := strings.TrimLeft(line, " "); {
		case strings.HasPrefix(content, "\t"):
			return fmt.Errorf("%w; line %d is indented with a tab, and YAML takes only spaces", err, i+1)
		case strings.HasPrefix(content, "\u00a0"), strings.Contains(content, ":\u00a0"):
			return fmt.Errorf("%w; line %d has a no-break space, which must be a plain one", err, i+1)
		case strings.HasPrefix(content, "```"):
			return fmt.Errorf("%w; line %d is a Markdown fence, which must go", err, i+1)
		}
	}
	return err
}

// onlyDocument returns nil if text has no content. An empty document, as a last
// --- line makes, does not count.
func onlyDocument(text []byte) (*yaml.Node, error) {
	var root *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, errors.New("not valid YAML: " + strings.TrimPrefix(err.Error(), "yaml: "))
		case isNull(document.Content[0]):
			continue
		case root != nil:
			return nil, fmt.Errorf(
				"line %d: a second YAML document begins, which would be ignored: remove the --- line and join the two",
				document.Line,
			)
		}
		root = document.Content[0]
	}
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

// use is a node read as a type. Aliases can lead to one many times, or in a circle.
type use struct {
	node *yaml.Node
	as   reflect.Type
}

type checker struct{ checked map[use]bool }

// check reports the first part of n that a value of type t could not hold. key
// is n's place, such as limits.pages, and is empty for the whole file.
func (c checker) check(n *yaml.Node, t reflect.Type, key string) error {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if isNull(n) || c.checked[use{n, t}] {
		return nil
	}
	c.checked[use{n, t}] = true
	switch t.Kind() {
	case reflect.Pointer:
		return c.check(n, t.Elem(), key)
	case reflect.Struct, reflect.Map:
		return c.checkMapping(n, t, key)
	case reflect.Slice:
		if n.Kind != yaml.SequenceNode {
			return mistake(n, key, "must be a list, such as [a, b]")
		}
		for _, item := range n.Content {
			if err := c.check(item, t.Elem(), key); err != nil {
				return err
			}
		}
		return nil
	default:
		return checkScalar(n, t, key)
	}
}

func (c checker) checkMapping(n *yaml.Node, t reflect.Type, key string) error {
	if n.Kind != yaml.MappingNode {
		return mistake(n, key, "must hold keys with their values, as in `key: value`")
	}
	firstLine := map[string]int{}
	for i := 0; i < len(n.Content); i += 2 {
		name, value := n.Content[i], n.Content[i+1]
		inner := strings.TrimPrefix(key+"."+name.Value, ".")
		if line, repeated := firstLine[name.Value]; repeated {
			return mistake(name, inner, fmt.Sprintf("is given twice, here and on line %d: keep one", line))
		}
		firstLine[name.Value] = name.Line

		var err error
		if name.ShortTag() == "!!merge" {
			err = c.checkMerged(value, t, key)
		} else if valueType := typeOfKey(t, name.Value); valueType != nil {
			err = c.check(value, valueType, inner)
		} else {
			err = fmt.Errorf("line %d: there is no setting called %.80s", name.Line, inner)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkMerged checks the value of a << key, which is one mapping or a list of them.
func (c checker) checkMerged(n *yaml.Node, t reflect.Type, key string) error {
	if n.Kind == yaml.SequenceNode {
		t = reflect.SliceOf(t)
	}
	return c.check(n, t, key)
}

// typeOfKey returns the type of a key's value in a map or struct, or nil if it has no such key.
func typeOfKey(t reflect.Type, key string) reflect.Type {
	if t.Kind() == reflect.Map {
		return t.Elem()
	}
	for field := range t.Fields() {
		name, option, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if option == "inline" {
			if found := typeOfKey(field.Type, key); found != nil {
				return found
			}
		} else if name == key && name != "-" && name != "" {
			return field.Type
		}
	}
	return nil
}

func checkScalar(n *yaml.Node, t reflect.Type, key string) error {
	if n.Kind != yaml.ScalarNode {
		return mistake(n, key, "takes one value; if this is one, put it in quotes")
	}
	err := n.Decode(reflect.New(t).Interface())
	_, wrongType := errors.AsType[*yaml.TypeError](err)
	if err != nil && !wrongType {
		// The type read the text itself, and says best what is wrong.
		return fmt.Errorf("line %d: %s: %w", n.Line, key, err)
	}
	if err == nil && !losesFraction(n, t) {
		return nil
	}
	unquoted := yaml.Node{Kind: yaml.ScalarNode, Value: n.Value}
	if wrongType && n.Value != "" && unquoted.Decode(reflect.New(t).Interface()) == nil {
		return mistake(n, key, fmt.Sprintf("is %.40q, which is text: write it without the quotes", n.Value))
	}
	return mistake(n, key, fmt.Sprintf("is %.40q: write %s", n.Value, expected(t)))
}

// losesFraction holds for 0.5 as an integer, which the library would read as 0.
func losesFraction(n *yaml.Node, t reflect.Type) bool {
	var number float64
	return reflect.Zero(t).CanInt() && n.Decode(&number) == nil && number != math.Trunc(number)
}

func expected(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[time.Duration]():
		return "a length of time, such as 30s or 5m"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case reflect.Zero(t).CanInt():
		return "a whole number"
	default:
		return "a number, such as 0.5"
	}
}

func mistake(n *yaml.Node, key, problem string) error {
	if key == "" {
		key = "the file"
	}
	return fmt.Errorf("line %d: %.80s %s", n.Line, key, problem)
}
