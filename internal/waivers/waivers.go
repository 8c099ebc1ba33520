// Package waivers reads the waivers that a repository commits. Such a file is
// read only where the operator names it, so that no package can waive itself.
package waivers

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/service"
	"github.com/mcpsonde/mcpsonde/internal/textfile"
	"github.com/mcpsonde/mcpsonde/policies"
)

// File is a file's waivers. The zero value has none.
type File struct {
	// ByServer holds those in force, by the server's id.
	ByServer map[string][]policies.Waiver
	// Ended holds those whose time is past.
	Ended []policies.Waiver
}

type entry struct{ Server, Finding, Reason, By, Until string }

// Read reads a file as of now.
func Read(path string, now time.Time) (File, error) {
	text, err := textfile.Read(path, 4<<20)
	if err != nil {
		return File{}, err
	}
	entries, err := decode(text)
	if err != nil {
		return File{}, fmt.Errorf("%s: %w", path, err)
	}
	f := File{ByServer: map[string][]policies.Waiver{}}
	for i, e := range entries {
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

func decode(text []byte) ([]entry, error) {
	var file struct{ Waivers []entry }
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	err := decoder.Decode(&file)
	if wrong, ok := errors.AsType[*yaml.TypeError](err); ok {
		line, problem, _ := strings.Cut(wrong.Errors[0], ": ")
		problem, _, _ = strings.Cut(strings.Replace(problem, " not found in type", " is unknown into", 1), " into ")
		return nil, fmt.Errorf("%s: %s: the file is a list under \"waivers\", each with server, finding, reason, "+
			"and optionally until and by", line, problem)
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var more yaml.Node
	if err := decoder.Decode(&more); !errors.Is(err, io.EOF) && (err != nil || more.Content[0].Tag != "!!null") {
		return nil, errors.New("it holds more than one document: put every waiver in one list")
	}
	return file.Waivers, nil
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
		if server = ref.Server; err != nil {
			return "", w, err
		} else if ref.Version != "" {
			return "", w, fmt.Errorf("a waiver holds for every version with the same finding: write the server as %s", server)
		}
	}
	switch {
	case server == "" || w.Reason == "":
		return "", w, errors.New("it needs a server and a reason")
	case !regexp.MustCompile(`^[0-9a-f]{20}$`).MatchString(w.Finding):
		return "", w, fmt.Errorf("%.60q is not a finding's id, which a report shows as 20 letters and digits", e.Finding)
	}
	w.Until, err = ledger.ParseEnd(strings.TrimSpace(e.Until))
	return server, w, err
}
