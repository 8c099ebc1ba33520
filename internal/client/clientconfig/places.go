package clientconfig

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"
)

// span is a stretch of a file's text.
type span struct{ start, end int }

func (s span) in(text []byte) string { return string(text[s.start:s.end]) }

// spot is where a value and its key are written.
type spot struct {
	key, value span
	// braced is set for a member of a TOML or YAML table that is written in braces.
	braced bool
}

// spots finds values by their paths. JSON has every value here, and TOML and YAML their keys and strings.
type spots map[string]spot

// below returns the path of a member, or of an item if key is its number.
func below(path string, key any) string { return path + "\x00" + fmt.Sprint(key) }

var nonJSONExtensions = []string{".toml", ".yaml", ".yml"}

func isJSON(file string) bool {
	return !slices.Contains(nonJSONExtensions, strings.ToLower(filepath.Ext(file)))
}

// spotsIn takes a text that has been parsed before.
func spotsIn(file string, text []byte) spots {
	found := spots{}
	switch {
	case isJSON(file):
		if root, err := hujson.Parse(slices.Concat(text, []byte("\n"))); err == nil {
			found.addJSON("", span{}, root)
		}
	case strings.EqualFold(filepath.Ext(file), ".toml"):
		var p unstable.Parser
		table := ""
		for p.Reset(text); p.NextExpression(); {
			if e := p.Expression(); e.Kind == unstable.KeyValue {
				found.addTOML(found.dotted(table, e, false), e.Value())
			} else if e.Kind == unstable.Table || e.Kind == unstable.ArrayTable {
				table = found.dotted("", e, false)
			}
		}
	default:
		var lines []int
		offset := 0
		for line := range bytes.Lines(text) {
			lines, offset = append(lines, offset), offset+len(line)
		}
		for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
			var doc yaml.Node
			if decoder.Decode(&doc) != nil || len(doc.Content) == 0 {
				break
			}
			found.addYAML("", doc.Content[0], text, lines)
		}
	}
	return found
}

func (s spots) addJSON(path string, key span, v hujson.Value) {
	s[path] = spot{key: key, value: span{v.StartOffset, v.EndOffset}}
	switch composite := v.Value.(type) {
	case *hujson.Object:
		for _, m := range composite.Members {
			if name, ok := m.Name.Value.(hujson.Literal); ok {
				s.addJSON(below(path, name.String()), span{m.Name.StartOffset, m.Name.EndOffset}, m.Value)
			}
		}
	case *hujson.Array:
		for i, item := range composite.Elements {
			s.addJSON(below(path, i), span{}, item)
		}
	}
}

func rawSpan(n *unstable.Node) span { return span{int(n.Raw.Offset), int(n.Raw.Offset + n.Raw.Length)} }

// dotted returns the path of a TOML key, and notes where its last part is written.
func (s spots) dotted(path string, n *unstable.Node, braced bool) string {
	for keys := n.Key(); keys.Next(); {
		path = below(path, string(keys.Node().Data))
		if keys.IsLast() {
			s[path] = spot{key: rawSpan(keys.Node()), braced: braced}
		}
	}
	return path
}

func (s spots) addTOML(path string, n *unstable.Node) {
	if n.Kind == unstable.String {
		s[path] = spot{s[path].key, rawSpan(n), s[path].braced}
	}
	for i, children := 0, n.Children(); children.Next(); {
		if child := children.Node(); child.Kind == unstable.KeyValue {
			s.addTOML(s.dotted(path, child, true), child.Value())
		} else if child.Kind != unstable.Comment {
			s.addTOML(below(path, i), child)
			i++
		}
	}
}

func (s spots) addYAML(path string, n *yaml.Node, text []byte, lines []int) {
	for i, child := range n.Content {
		if n.Kind == yaml.SequenceNode {
			s.addYAML(below(path, i), child, text, lines)
		} else if i%2 == 1 {
			key := n.Content[i-1]
			s[below(path, key.Value)] = spot{key: yamlSpan(key, text, lines), braced: n.Style&yaml.FlowStyle != 0}
			s.addYAML(below(path, key.Value), child, text, lines)
		}
	}
	s[path] = spot{s[path].key, yamlSpan(n, text, lines), s[path].braced}
}

// yamlSpan is empty for all but a string. So it is for one that has an anchor, a
// tag or a line break, since the parser does not say where that ends.
func yamlSpan(n *yaml.Node, text []byte, lines []int) span {
	if n.Kind != yaml.ScalarNode || n.Line > len(lines) {
		return span{}
	}
	start := lines[n.Line-1]
	for range n.Column - 1 {
		_, size := utf8.DecodeRune(text[start:])
		start += size
	}
	written := n.Value
	switch n.Style {
	case yaml.DoubleQuotedStyle:
		written = strconv.Quote(n.Value)
	case yaml.SingleQuotedStyle:
		written = "'" + strings.ReplaceAll(n.Value, "'", "''") + "'"
	default:
	}
	if written == "" || !bytes.HasPrefix(text[start:], []byte(written)) {
		return span{}
	}
	return span{start, start + len(written)}
}

// edit replaces a stretch of text.
type edit struct {
	span
	with string
}

func applied(text []byte, edits []edit) []byte {
	edits = slices.Clone(edits)
	slices.SortStableFunc(edits, func(a, b edit) int { return a.start - b.start })
	var out []byte
	done := 0
	for _, e := range edits {
		out, done = append(append(out, text[done:e.start]...), e.with...), e.end
	}
	return append(out, text[done:]...)
}

// separatorAt returns what parts the item or member that begins at an offset from
// another before it, in the layout that it has.
func separatorAt(text []byte, offset int) string {
	newline, before := lineBefore(text, offset)
	switch strings.TrimSpace(before) {
	case "":
		return "," + newline + before
	case "-":
		return newline + before
	}
	return ", "
}

// lineBefore returns a text's kind of line end, and what its line holds before an offset.
func lineBefore(text []byte, offset int) (newline, before string) {
	newline = "\n"
	if bytes.Contains(text, []byte("\r\n")) {
		newline = "\r\n"
	}
	return newline, string(text[bytes.LastIndexByte(text[:offset], '\n')+1 : offset])
}
