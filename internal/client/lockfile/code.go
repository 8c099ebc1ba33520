package lockfile

import (
	"maps"
	"slices"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Code is what a package's source was found to name and use. It leaves out where,
// so that the file stays the same when code only moves.
type Code struct {
	// Reader is the version of the code that read it. It is empty if no file was read.
	Reader string   `json:"reader,omitempty"`
	Hosts  []string `json:"hosts,omitempty"`
	Mail   []string `json:"mail,omitempty"`
	Env    []string `json:"env,omitempty"`
	// APIs maps each sensitive API to what it reaches.
	APIs     map[string]string `json:"apis,omitempty"`
	Unparsed []string          `json:"unparsed,omitempty"`
	Searched []string          `json:"searched,omitempty"`

	InstallScripts []observation.Script `json:"install_scripts,omitempty"`
}

// codeOf returns nil unless a package's own files were looked at.
func codeOf(o *observation.Observation) *Code {
	if o.Package == nil || !o.Package.Unpacked {
		return nil
	}
	c := &Code{InstallScripts: o.Package.InstallScripts}
	if read := o.Code; read != nil && read.Files > 0 {
		c.Reader, c.Hosts, c.Mail, c.Env = read.Reader, values(read.Hosts), values(read.Mail), values(read.Env)
		c.Unparsed, c.Searched = slices.Sorted(slices.Values(read.Unparsed)),
			slices.Sorted(slices.Values(read.Searched))
		c.APIs = map[string]string{}
		for _, use := range read.Uses {
			c.APIs[use.API] = use.Reach
		}
	}
	return c
}

// restore gives an observation the facts that [codeOf] took from one.
func (c *Code) restore(o *observation.Observation) {
	if c == nil {
		return
	}
	o.Package.Unpacked, o.Package.InstallScripts = true, c.InstallScripts
	if c.Reader == "" {
		return
	}
	o.Code = &observation.Code{
		Reader: c.Reader, Unparsed: c.Unparsed, Searched: c.Searched,
		Hosts: mentions(c.Hosts), Mail: mentions(c.Mail), Env: mentions(c.Env),
		Files: 1, // the count is not kept: it matters only that there were some
	}
	for _, api := range slices.Sorted(maps.Keys(c.APIs)) {
		o.Code.Uses = append(o.Code.Uses, observation.Use{API: api, Reach: c.APIs[api]})
	}
}

func values(mentions []observation.Mention) []string {
	all := make([]string, len(mentions))
	for i, m := range mentions {
		all[i] = m.Value
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func mentions(values []string) []observation.Mention {
	all := make([]observation.Mention, len(values))
	for i, v := range values {
		all[i].Value = v
	}
	return all
}
