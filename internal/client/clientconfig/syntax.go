package clientconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	mostBytes = 64 << 20
	mostDepth = 200
	// mostBrackets bounds the parsers' recursion, which has no limit of its own.
	mostBrackets = 500_000
)

// parse reads a document in the syntax that its name implies. Errors give the
// place and the cause, but none of the text, which may be a secret.
func parse(path string, text []byte) (observation.Value, error) {
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return observation.Value{}, errors.New("it is not UTF-8 text: save it as UTF-8")
	}
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > mostBrackets {
		return observation.Value{}, fmt.Errorf("it has more than %d lists and objects", mostBrackets)
	}
	switch strings.ToLower(filepath.Ext(path)) {
	case ".toml":
		return parseTOML(text)
	case ".yaml", ".yml":
		return parseYAML(text)
	}
	// A comment may end the file, and Standardize writes into what it is given.
	standard, err := hujson.Standardize(slices.Concat(text, []byte("\n")))
	if err != nil {
		cause := strings.TrimPrefix(err.Error(), "hujson: ")
		if at, _, quoting := strings.Cut(cause, "invalid literal"); quoting {
			cause = at + `a value is not in straight double quotes, or has a line break or a single \ in it`
		}
		return observation.Value{}, errors.New("not valid JSON: " + cause)
	}
	return observation.ParseValue(standard, mostDepth)
}

func parseTOML(text []byte) (observation.Value, error) {
	// Each dot in a key nests a table.
	if bytes.Count(text, []byte(".")) > mostBrackets {
		return observation.Value{}, fmt.Errorf("it has more than %d dots", mostBrackets)
	}
	var doc any
	if err := toml.Unmarshal(text, &doc); err != nil {
		cause := strings.TrimPrefix(err.Error(), "toml: ")
		if located, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, column := located.Position()
			cause = fmt.Sprintf("line %d, column %d: %s", line, column, cause)
		}
		return observation.Value{}, errors.New("not valid TOML: " + unquoted(cause))
	}
	return valueOf(doc), nil
}

// parseYAML joins the documents of a stream, so that none is passed over.
func parseYAML(text []byte) (observation.Value, error) {
	all := observation.Value{Type: observation.Object}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc any
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return all, errors.New("not valid YAML: " + unquoted(strings.TrimPrefix(err.Error(), "yaml: ")))
		}
		v := valueOf(doc)
		if doc != nil && v.Type != observation.Object {
			return v, nil
		}
		all.Members = append(all.Members, v.Members...)
	}
}

func unquoted(message string) string {
	return regexp.MustCompile("\"[^\"]{4,}\"|'[^']{4,}'|`[^`]{4,}`").ReplaceAllString(message, "…")
}

// valueOf converts what the YAML and TOML decoders give.
func valueOf(decoded any) observation.Value {
	switch d := decoded.(type) {
	case nil:
		return observation.Value{Type: observation.Null}
	case string:
		return observation.Text(d)
	case bool:
		return observation.Value{Type: observation.Bool, Text: fmt.Sprint(d)}
	case []any:
		v := observation.Value{Type: observation.Array}
		for _, item := range d {
			v.Items = append(v.Items, valueOf(item))
		}
		return v
	case map[string]any:
		v := observation.Value{Type: observation.Object}
		for _, key := range slices.Sorted(maps.Keys(d)) {
			v.Members = append(v.Members, observation.Member{Key: key, Value: valueOf(d[key])})
		}
		return v
	case map[any]any:
		keyed := map[string]any{}
		for key, value := range d {
			keyed[fmt.Sprint(key)] = value
		}
		return valueOf(keyed)
	}
	return observation.Text(fmt.Sprint(decoded))
}

// nameLines finds the line on which each key first opens an object or a table.
// It serves to point at an entry, whichever the syntax.
func nameLines(text []byte) map[string]int {
	key := regexp.MustCompile(`("(?:[^"\\]|\\.)*")\s*:\s*(?:\{|$)|^\s*([^\s"#:]+):\s*$|^\s*\[mcp_servers\.("[^"]*"|` +
		`[^.\]]+)\]`)
	lines, n := map[string]int{}, 0
	for line := range bytes.Lines(text) {
		n++
		for _, m := range key.FindAllSubmatch(bytes.TrimSpace(line), -1) {
			name := string(slices.Concat(m[1:]...))
			_ = json.Unmarshal([]byte(name), &name) // a bare name stays as it is
			if lines[name] == 0 {
				lines[name] = n
			}
		}
	}
	return lines
}
