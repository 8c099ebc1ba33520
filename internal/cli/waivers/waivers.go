// Package waivers reads the waivers that a repository commits. Such a file is
// read only where the operator names it, so that no package can waive itself.
package waivers

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/text/textfile"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/policies/strictyaml"
)

// File is a file's waivers. The zero value has none.
type File struct {
	// ByServer holds those in force, by the server's id.
	ByServer map[string][]policies.Waiver
	// Ended holds those whose time is past.
	Ended []policies.Waiver
}

type entry struct {
	Server  string `yaml:"server"`
	Finding string `yaml:"finding"`
	Reason  string `yaml:"reason"`
	By      string `yaml:"by"`
	Until   string `yaml:"until"`
}

const layout = `The file is a list under "waivers", each with server, finding, reason, and optionally until and by.`

// Read reads a file as of now.
func Read(path string, now time.Time) (File, error) {
	text, err := textfile.Read(path, 4<<20)
	if err != nil {
		return File{}, err
	}
	var file struct {
		Waivers []entry `yaml:"waivers"`
	}
	if err := strictyaml.Decode(text, &file); err != nil {
		return File{}, fmt.Errorf("%s: %w\n%s", path, err, layout)
	}
	f := File{ByServer: map[string][]policies.Waiver{}}
	for i, e := range file.Waivers {
		server, w, err := e.waiver(path)
		switch {
		case err != nil:
			return File{}, fmt.Errorf("%s: waiver %d: %w", path, i+1, err)
		case w.Until.IsZero() || now.Before(w.Until):
			f.ByServer[server] = append(f.ByServer[server], w)
		default:
			f.Ended = append(f.Ended, w)
		}
	}
	return f, nil
}

func (e entry) waiver(path string) (server string, w policies.Waiver, err error) {
	w = policies.Waiver{
		Finding: strings.ToLower(strings.TrimSpace(e.Finding)),
		Reason:  strings.TrimSpace(e.Reason),
		By:      path,
	}
	if e.By != "" {
		w.By = e.By
	}
	// A saved list's id is its file's name.
	server = strings.TrimSpace(e.Server)
	if strings.Contains(server, ":") {
		ref, err := service.ParseRef(server)
		if err != nil {
			return "", w, err
		}
		server = ref.Server
		if ref.Version != "" {
			return "", w, fmt.Errorf("a waiver holds for every version with the same finding: write the server as %s", server)
		}
	}
	switch {
	case server == "" || w.Reason == "":
		return "", w, errors.New("it needs a server and a reason")
	case !regexp.MustCompile(`^[0-9a-f]{20}$`).MatchString(w.Finding):
		return "", w, fmt.Errorf("%.60q is not a finding's id, which a report shows as 20 letters and digits", e.Finding)
	}
	w.Until, err = trust.ParseEnd(strings.TrimSpace(e.Until))
	return server, w, err
}
