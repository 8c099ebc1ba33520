// Package lockfile keeps approved manifests in a file that belongs in version
// control: sorted, indented, and free of times and secrets, so that it changes
// only when a server does.
package lockfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/render"
	"github.com/mcpsonde/mcpsonde/internal/store"
	"github.com/mcpsonde/mcpsonde/internal/textfile"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// DefaultName is the file's name unless another is given.
const DefaultName = "mcpsonde.lock"

const (
	version   = 1
	mostBytes = 512 << 20
)

// File is a set of locked servers.
type File struct {
	Version int     `json:"lock_version"`
	Servers []Entry `json:"servers"`
}

// Entry is how to reach a server, and what it listed when it was approved.
type Entry struct {
	// Target is as for a probe. A path is relative to the file's folder.
	Target  string            `json:"target"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Bin     string            `json:"bin,omitempty"`
	Deep    bool              `json:"deep,omitempty"`

	Server  string `json:"server"`
	Version string `json:"version,omitempty"`
	// Integrity is left out for a local target, whose bytes change with every edit.
	Integrity string `json:"integrity,omitempty"`
	// Accepted are the blocking findings that the server was locked in spite of.
	Accepted []Accepted `json:"accepted,omitempty"`
	Manifest Manifest   `json:"manifest"`
}

// Accepted names a finding. Only its id is read back; the rest is for reviewers.
type Accepted struct {
	ID      string `json:"id"`
	Rule    string `json:"rule"`
	Message string `json:"message"`
}

// Manifest is a listing in canonical form. A list that could not be read is nil.
type Manifest struct {
	Opening           observation.Value   `json:"opening,omitzero"`
	Tools             []observation.Value `json:"tools"`
	Prompts           []observation.Value `json:"prompts"`
	Resources         []observation.Value `json:"resources"`
	ResourceTemplates []observation.Value `json:"resource_templates"`
}

// NewEntry records a complete observation, made as the order says, and accepts
// the blocking findings of its report.
func NewEntry(order store.Order, o *observation.Observation, findings []policies.Finding) Entry {
	s := o.Manifest().Parse()
	e := Entry{
		Target: order.Target, Args: order.Args, Env: order.Env, Headers: order.Headers, Deep: order.Deep, Server: o.Server, Version: o.Version,
		Manifest: Manifest{s.Comparable().Canonical(), canonical(s.Tools), canonical(s.Prompts), canonical(s.Resources), canonical(s.ResourceTemplates)},
	}
	if o.Package != nil && !o.Package.Local {
		e.Integrity = o.Package.Integrity
	}
	for _, f := range findings {
		if f.Severity.AtLeast(policies.High) && f.Check != policies.VersionBehaviour {
			e.Accepted = append(e.Accepted, Accepted{f.ID, f.Rule, f.Message})
		}
	}
	return e
}

// canonical sorts a list by name, and puts each item's name and description first.
func canonical(list observation.Items) []observation.Value {
	if !list.Known {
		return nil
	}
	items := slices.Clone(list.All)
	for i := range items {
		items[i].Value = items[i].Value.Canonical()
	}
	slices.SortFunc(items, func(a, b observation.Item) int {
		if a.Name != b.Name {
			return strings.Compare(a.Name, b.Name)
		}
		return strings.Compare(a.Value.String(), b.Value.String())
	})
	values := make([]observation.Value, len(items))
	rank := func(m observation.Member) int { return -slices.Index([]string{"description", "title", "name"}, m.Key) }
	for i, item := range items {
		slices.SortStableFunc(item.Value.Members, func(a, b observation.Member) int { return rank(a) - rank(b) })
		values[i] = item.Value
	}
	return values
}

// Order returns the probe that the entry asks for, given the file's folder.
func (e Entry) Order(dir string) store.Order {
	o := store.Order{Target: e.Target, Args: e.Args, Env: e.Env, Headers: e.Headers, Deep: e.Deep}
	if strings.HasPrefix(e.Target, ".") {
		o.Target, _ = filepath.Abs(filepath.Join(dir, e.Target)) // with no working directory, parsing the target fails
	}
	return o
}

// Waivers returns the accepted findings in the form that a policy takes.
func (e Entry) Waivers() []policies.Waiver {
	var waivers []policies.Waiver
	for _, a := range e.Accepted {
		waivers = append(waivers, policies.Waiver{Finding: a.ID, By: "the lock file", Reason: "accepted when it was locked"})
	}
	return waivers
}

// Observation returns the entry as evidence to compare.
func (e Entry) Observation() *observation.Observation {
	list := func(key string, items []observation.Value) observation.List {
		if items == nil {
			return observation.List{}
		}
		page := observation.Value{Type: observation.Object, Members: []observation.Member{{Key: key, Value: observation.Value{Type: observation.Array, Items: items}}}}
		return observation.List{Status: observation.ListComplete, Pages: []observation.Raw{observation.Raw(page.String())}}
	}
	m := e.Manifest
	return &observation.Observation{
		Format: observation.Format, Kind: observation.KindList, Server: e.Server, Version: e.Version,
		Listings: []observation.Listing{{Manifest: observation.Manifest{
			Opening: observation.Raw(m.Opening.String()), Tools: list("tools", m.Tools), Prompts: list("prompts", m.Prompts),
			Resources: list("resources", m.Resources), ResourceTemplates: list("resourceTemplates", m.ResourceTemplates),
		}}},
	}
}

// Put adds entries, in place of any older ones for the same server and recipe.
func (f *File) Put(entries ...Entry) {
	identity := func(e Entry) string { return fmt.Sprintf("%q %q %q %q %q", e.Server, e.Args, e.Env, e.Headers, e.Bin) }
	exact := func(e Entry) string { return e.Target + " " + identity(e) }
	replaced := map[string]bool{}
	for _, e := range entries {
		replaced[identity(e)], replaced[e.Order("").Key()+e.Bin] = true, true
	}
	f.Servers = append(slices.DeleteFunc(f.Servers, func(e Entry) bool { return replaced[identity(e)] || replaced[e.Order("").Key()+e.Bin] }), entries...)
	slices.SortStableFunc(f.Servers, func(a, b Entry) int { return strings.Compare(exact(a), exact(b)) })
	f.Servers = slices.CompactFunc(f.Servers, func(a, b Entry) bool { return exact(a) == exact(b) })
}

// Read reads a file. The error for one that is missing wraps [fs.ErrNotExist].
func Read(path string) (*File, error) {
	text, err := textfile.Read(path, mostBytes)
	if err != nil {
		return nil, err
	}
	var f File
	err = json.Unmarshal(text, &f)
	switch syntax, broken := errors.AsType[*json.SyntaxError](err); {
	case broken && bytes.Contains(text, []byte("\n<<<<<<<")):
		return nil, fmt.Errorf("%s has an unresolved merge conflict", path)
	case broken:
		return nil, fmt.Errorf("%s, line %d: %w", path, 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	case f.Version > version:
		return nil, fmt.Errorf("%s was written by a newer mcpsonde: upgrade to read it", path)
	case err != nil || f.Version != version:
		return nil, fmt.Errorf("%s is not a lock file: %w", path, cmp.Or(err, errors.New(`it has no "lock_version"`)))
	}
	for i, e := range f.Servers {
		if e.Target == "" || e.Manifest.Tools == nil {
			return nil, fmt.Errorf("%s: server %d has no target or no list of tools", path, i+1)
		}
	}
	return &f, nil
}

// ReadOrNew is [Read], with an empty file for one that is missing.
func ReadOrNew(path string) (*File, error) {
	f, err := Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &File{}, nil
	}
	return f, err
}

// Write replaces the file in one step. Invisible characters are written as
// escapes, so that a reviewer sees them.
func (f *File) Write(path string) error {
	f.Version = version
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	out, err := os.CreateTemp(filepath.Dir(path), ".mcpsonde-")
	if err != nil {
		return err
	}
	defer os.Remove(out.Name())
	if err := errors.Join(render.WriteJSON(out, f), out.Chmod(0o644), out.Sync(), out.Close()); err != nil {
		return err
	}
	return os.Rename(out.Name(), path)
}
