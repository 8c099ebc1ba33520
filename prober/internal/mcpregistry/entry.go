// Package mcpregistry reads server.json documents and the registries that serve
// them. An entry keeps the spelling that it was published under, so every
// revision of the schema is accepted, and each entry is decoded on its own.
package mcpregistry

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Entry is one version of a server. All of it is hostile text.
type Entry struct {
	Name, Version, Description, Repository string
	Packages                               []Package
	Remotes                                []Transport

	// The rest is the registry's own record, which a server.json file lacks.
	Status, StatusMessage  string
	PublishedAt, UpdatedAt time.Time
	Latest                 bool
	// Raw is the entry as it was sent.
	Raw []byte
}

// Package is one way to install a server.
type Package struct {
	RegistryType         string
	Identifier           string
	Version              string
	RegistryBaseURL      string
	FileSHA256           string
	Transport            Transport
	RuntimeArguments     []Input
	PackageArguments     []Input
	EnvironmentVariables []Input
	// The earliest drafts have these for RegistryType and Identifier.
	RegistryName, Name string
}

// Transport is how a server is spoken to. A remote is just a transport.
type Transport struct {
	Type, TransportType string
	URL                 string
	Headers             []Input
	Variables           map[string]Input
}

// Input is an argument, variable or header that a server asks for.
type Input struct {
	Type, Name, ValueHint       string
	Value, Default, Placeholder string
	Format                      string
	Choices                     []string
	IsRequired, IsSecret        bool
	Variables                   map[string]Input
}

type document struct {
	Name, Version, Description, Status string
	Repository                         jsontext.Value
	VersionDetail                      struct {
		Version, ReleaseDate string
		IsLatest             bool
	}
	Packages []Package
	Remotes  []Transport

	// A registry wraps the document, or in its first months added to it.
	Server *document
	Meta   struct {
		Official record `json:"io.modelcontextprotocol.registry/official"`
		Early    record `json:"io.modelcontextprotocol.registry"`
	} `json:"_meta"`
	Extension record `json:"x-io.modelcontextprotocol.registry"`
}

type record struct {
	Status, StatusMessage                   string
	PublishedAt, UpdatedAt, StatusChangedAt string
	IsLatest                                bool
}

// lenient matches names whatever their case and underscores, and takes a number
// or boolean where text is expected, and the reverse.
func lenient() json.Options {
	return json.JoinOptions(
		json.MatchCaseInsensitiveNames(true),
		jsontext.AllowDuplicateNames(true),
		jsontext.AllowInvalidUTF8(true),
		json.WithUnmarshalers(json.JoinUnmarshalers(
			json.UnmarshalFunc(func(data []byte, s *string) error {
				switch data[0] {
				case '"':
					text, _ := jsontext.AppendUnquote(nil, data) // invalid UTF-8 is replaced
					*s = string(text)
				case 'n', '{', '[':
				default:
					*s = string(data)
				}
				return nil
			}),
			json.UnmarshalFunc(func(data []byte, b *bool) error {
				*b = strings.EqualFold(strings.Trim(string(data), `"`), "true")
				return nil
			}))),
	)
}

// Decode reads a server.json, or one entry of a registry's reply.
func Decode(data []byte) (*Entry, error) {
	var outer document
	if err := json.Unmarshal(data, &outer, lenient()); err != nil {
		return nil, explain(err, data)
	}
	d := &outer
	if outer.Server != nil {
		d = outer.Server
	}
	if d.Name == "" {
		return nil, errors.New(`it has no "name"`)
	}
	r := cmp.Or(outer.Meta.Official, outer.Meta.Early, outer.Extension)
	e := &Entry{
		Name:          d.Name,
		Version:       cmp.Or(d.Version, d.VersionDetail.Version),
		Description:   d.Description,
		Repository:    repository(d.Repository),
		Packages:      d.Packages,
		Remotes:       d.Remotes,
		Status:        strings.ToLower(cmp.Or(r.Status, d.Status, "active")),
		StatusMessage: r.StatusMessage,
		PublishedAt:   instant(cmp.Or(r.PublishedAt, d.VersionDetail.ReleaseDate)),
		Latest:        r.IsLatest || d.VersionDetail.IsLatest,
		Raw:           data,
	}
	for _, at := range []time.Time{e.PublishedAt, instant(r.UpdatedAt), instant(r.StatusChangedAt)} {
		if at.After(e.UpdatedAt) {
			e.UpdatedAt = at
		}
	}
	for i, p := range e.Packages {
		kind := strings.ToLower(cmp.Or(p.RegistryType, p.RegistryName))
		if kind == "docker" {
			kind = "oci"
		}
		e.Packages[i].RegistryType, e.Packages[i].Identifier = kind, cmp.Or(p.Identifier, p.Name)
	}
	for i, t := range e.Remotes {
		e.Remotes[i].Type = cmp.Or(t.Type, t.TransportType)
	}
	return e, nil
}

// explain gives a decoder's error in the document's terms rather than Go's.
func explain(err error, data []byte) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		line := 1 + bytes.Count(data[:min(int(syntax.ByteOffset), len(data))], []byte("\n"))
		return fmt.Errorf("line %d: %w", line, syntax.Err)
	}
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf("%.100s has the wrong type", cmp.Or(string(wrong.JSONPointer), "the document"))
	}
	return err
}

// repository accepts an object, which may be empty, or a bare URL.
func repository(v jsontext.Value) string {
	var link struct{ URL string }
	if json.Unmarshal(v, &link, lenient()) != nil && json.Unmarshal(v, &link.URL, lenient()) != nil {
		return ""
	}
	return link.URL
}

// instant returns the zero time, meaning unknown, for text that is not a time.
func instant(text string) time.Time {
	at, _ := time.Parse(time.RFC3339, text)
	return at.UTC()
}

// Evidence returns what the rules need. Only a listed entry keeps its status and
// times: a file may claim anything.
func (e *Entry) Evidence(listed bool) *observation.RegistryEntry {
	out := &observation.RegistryEntry{
		Name:        e.Name,
		Listed:      listed,
		Description: e.Description,
		Repository:  e.Repository,
		Secrets:     e.secrets(),
	}
	if listed {
		out.Status, out.StatusMessage, out.PublishedAt, out.UpdatedAt = e.Status, e.StatusMessage, e.PublishedAt, e.UpdatedAt
	}
	return out
}
