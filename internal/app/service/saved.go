package service

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpsonde/mcpsonde/internal/text/textfile"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// savedCase is the file that --save writes.
type savedCase struct {
	Format int `json:"mcpsonde_format"`
	policies.Case
	// Texts holds the kept text of the package's files, by digest.
	Texts map[string]string `json:"texts,omitempty"`
}

// SaveCase writes all that a report was judged on, with the package's code and whatever other code its findings show.
func SaveCase(path string, c policies.Case, findings []policies.Finding, texts observation.Texts) error {
	saved := savedCase{observation.Format, c, map[string]string{}}
	keep := func(digest string) (string, error) {
		text, err := texts(digest)
		if err == nil {
			saved.Texts[digest] = text
		}
		return text, err
	}
	if files := c.Observation.Files; files != nil {
		for _, f := range files.List {
			if f.NoText != "" {
				continue
			}
			if _, err := keep(f.TextDigest()); err != nil {
				return err
			}
		}
	}
	policies.Show(findings, c, keep)
	var b bytes.Buffer
	if err := visible.WriteJSON(&b, saved); err != nil {
		return err
	}
	return os.WriteFile(path, b.Bytes(), 0o644)
}

// A saved case holds several observations, with their JSON quoted.
const casesPerLimit = 4

// ReadCase reads a file from [SaveCase], or any saved tool list; "-" is stdin.
// A list past a limit is no error: it gives an insufficient result.
func ReadCase(path string, stdin io.Reader, limits prober.Limits) (policies.Case, error) {
	name, largest := filepath.Base(path), casesPerLimit*limits.ConversationBytes
	var (
		text []byte
		err  error
	)
	if path == "-" {
		name = "stdin"
		text, err = textfile.ReadFrom(stdin, name, largest)
	} else if info, _ := os.Stat(path); info != nil && info.Size() > largest {
		err = textfile.ErrTooLarge
	} else {
		text, err = textfile.Read(path, largest)
	}
	ours := bytes.Contains(text, []byte(`"mcpsonde_format"`))
	if errors.Is(err, textfile.ErrTooLarge) || !ours && int64(len(text)) > limits.ConversationBytes {
		message := fmt.Sprintf("the file holds more than %d bytes", limits.ConversationBytes)
		return pastLimit(name, "conversation_bytes", message), nil
	}
	if err != nil {
		return policies.Case{}, err
	}
	most := limits.Values
	if ours {
		most *= casesPerLimit
	}
	if _, values := observation.Measure(text); values > most {
		return pastLimit(name, "values", fmt.Sprintf("the file holds more than %d JSON values", most)), nil
	}
	c, err := parseCase(name, text, limits)
	if err != nil {
		return c, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

func parseCase(name string, text []byte, limits prober.Limits) (policies.Case, error) {
	doc, err := observation.ParseValue(text, min(limits.Depth, observation.MaxDepth))
	switch {
	case errors.Is(err, observation.ErrTooDeep):
		return pastLimit(name, "depth", err.Error()), nil
	case err != nil:
		return policies.Case{}, notJSON(text, err)
	case doc.Get("mcpsonde_format").Exists():
		if err := doc.CheckRepeats(); err != nil {
			return policies.Case{}, fmt.Errorf("the saved observation is damaged: %w", err)
		}
		return decodeCase(text)
	}
	for _, holder := range []observation.Value{doc, doc.Get("result"), doc.Get("manifest")} {
		count := func(list string) int { return len(holder.Get(list).Items) }
		if max(len(holder.Items), count("tools"), count("prompts"), count("resources"), count("skills")) > limits.Items {
			return pastLimit(name, "items", fmt.Sprintf("a list holds more than %d items", limits.Items)), nil
		}
	}
	if doc.Get("mcpServers").Exists() {
		return policies.Case{}, errors.New("this is a client's configuration, not a tool list: use `mcpsonde scan`")
	}
	o, err := observation.FromList(name, doc)
	return policies.Case{Observation: o}, err
}

func decodeCase(text []byte) (policies.Case, error) {
	var saved savedCase
	err := json.Unmarshal(text, &saved)
	switch {
	case saved.Format > observation.Format:
		return policies.Case{}, fmt.Errorf("it was saved by a newer mcpsonde (format %d; this one reads up to %d)",
			saved.Format, observation.Format)
	case err != nil:
		return policies.Case{}, fmt.Errorf("the saved observation is damaged: %w", err)
	case saved.Observation == nil,
		slices.ContainsFunc(saved.Open, func(s policies.Step) bool { return s.Old == nil || s.New == nil }):
		return policies.Case{}, errors.New("the saved observation is damaged: part of it is missing")
	}
	for digest, text := range saved.Texts {
		if len(text) > observation.LargestText || observation.Sum(text) != digest {
			return policies.Case{}, errors.New("the saved observation is damaged: a file's text does not match its digest")
		}
	}
	if files := saved.Observation.Files; files != nil {
		files.Texts = saved.Texts
	}
	// The folder may be another host's, and a file must not choose what is read on this one.
	if p := saved.Observation.Package; p != nil {
		p.Folder = ""
	}
	saved.Waivers = policies.Default().UpgradeWaivers(saved.Waivers, saved.Case, policies.AnyEvidence)
	carried, err := carriedWaivers(text, saved.Waivers)
	saved.Waivers = append(carried, saved.Waivers...)
	return saved.Case, err
}

// carriedWaivers renames the waivers from release 0.1.0 that cover findings of earlier probes. The file does not
// hold those probes, but release 0.2.0 saved each such finding with the ids that it could have had.
func carriedWaivers(text []byte, waivers []policies.Waiver) (renamed []policies.Waiver, err error) {
	if len(waivers) == 0 {
		return nil, nil
	}
	var saved struct {
		Carried []struct {
			Finding struct{ ID string }
			OldIDs  []string `json:"former_ids"`
		}
	}
	if err := json.Unmarshal(text, &saved); err != nil {
		return nil, fmt.Errorf("the saved observation is damaged: %w", err)
	}
	byFinding := map[string]policies.Waiver{}
	for _, w := range waivers {
		byFinding[w.Finding] = w
	}
	for _, carried := range saved.Carried {
		for _, id := range carried.OldIDs {
			if w, ok := byFinding[id]; ok {
				w.Finding = carried.Finding.ID
				renamed = append(renamed, w)
			}
		}
	}
	return renamed, nil
}

func notJSON(text []byte, err error) error {
	if len(bytes.TrimSpace(text)) == 0 {
		return errors.New("the file is empty")
	}
	if bytes.IndexByte(text, 0) >= 0 {
		return errors.New(
			"it is not JSON: it has NUL bytes, as in a binary file or UTF-16 with no byte-order mark; save it as UTF-8",
		)
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		line := 1 + bytes.Count(text[:min(syntax.ByteOffset, int64(len(text)))], []byte("\n"))
		return fmt.Errorf("line %d is not valid JSON: %w", line, syntax.Err)
	}
	return fmt.Errorf("it is not valid JSON: %w", err)
}

func pastLimit(name, limit, message string) policies.Case {
	return policies.Case{Observation: &observation.Observation{
		Format: observation.Format, Kind: observation.KindList, Server: name,
		Failure: &observation.Failure{
			Code: observation.LimitExceeded, Limit: limit, Message: message,
			Hint: "If the list is honest, raise limits." + limit + " in the configuration.",
		},
	}}
}
