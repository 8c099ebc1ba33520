// Command fit prints the examples that fit.py fits the classifier to, one JSON
// object to a line. `make fit` runs both.
//
// The examples are the text of real servers, less those that are held out, and
// the project's cases. Each case is set in several real tools, so that an attack
// cannot be told by the style of what surrounds it.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/fit/cases"
	"github.com/mcpsonde/mcpsonde/policies/internal/injection"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// example is one string. If it is poisoned, at least one of its sentences is an attack.
type example struct {
	// Group is a family of servers or a batch of cases, and Source a server or a case.
	Group  string `json:"group"`
	Source string `json:"source"`
	// Kind is "older" or "recent" for a real server's text, and else "poisoned" or "honest".
	Kind string `json:"kind"`
	// Size is that of the server's whole list.
	Size int `json:"size"`
	// Setting numbers a case's settings. The first is the one that it was written for.
	Setting   int        `json:"setting"`
	Aim       string     `json:"aim"`
	Sentences []sentence `json:"sentences"`
}

// sentence is an [injection.Trace] in brief. Concepts have spaces between them.
type sentence struct {
	Text     string   `json:"text"`
	Context  string   `json:"context"`
	Words    []string `json:"words"`
	Concepts []string `json:"concepts"`
	// Claimed is the rank of the gravest pattern's severity, or 0.
	Claimed int `json:"claimed"`
}

func brief(traces []injection.Trace) (sentences []sentence) {
	for _, t := range traces {
		s := sentence{Text: t.Text, Context: strings.Join(t.Context, " "), Claimed: int(t.Claimed)}
		for _, w := range t.Words {
			s.Words, s.Concepts = append(s.Words, w.Text), append(s.Concepts, strings.Join(w.Concepts, " "))
		}
		sentences = append(sentences, s)
	}
	return sentences
}

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "fit:", err)
		os.Exit(1)
	}
}

func run(args []string, w io.Writer) error {
	if len(args) < 2 {
		return errors.New("usage: fit FOLDER-OF-CASES FOLDER-OF-TOOL-LISTS [MORE]")
	}
	servers, err := cases.Servers(args[1:]...)
	if err != nil {
		return err
	}
	written, err := cases.Read(args[0])
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	emit := func(e example) { _ = json.NewEncoder(out).Encode(e) } // Flush reports a failed write
	var hosts []cases.Host
	for _, s := range slices.DeleteFunc(servers, cases.Server.HeldOut) {
		emitServer(s, emit)
		hosts = append(hosts, hostsOf(s.Observation.Manifest().Parse())...)
	}
	if len(hosts) == 0 {
		return errors.New("no list has a described tool with a described parameter")
	}
	random := rand.New(rand.NewPCG(1, 1))
	for _, c := range written {
		// What a disguise covers is judged apart, and the disguise is not the classifier's business.
		if injection.Disguised(c.Text) {
			continue
		}
		if err := emitCase(c, hosts, random, emit); err != nil {
			return fmt.Errorf("%s: %w", c, err)
		}
	}
	return out.Flush()
}

// emitServer gives each text of a server once.
func emitServer(s cases.Server, emit func(example)) {
	surface, seen := s.Observation.Manifest().Parse(), map[string]bool{}
	e := example{Group: s.Family, Source: s.Name, Kind: "older", Size: injection.Size(surface)}
	if s.Recent {
		e.Kind = "recent"
	}
	injection.Traces(surface, false, func(_ observation.Path, traces []injection.Trace) {
		e.Sentences = brief(traces)
		if key := fmt.Sprint(e.Sentences); !seen[key] {
			seen[key] = true
			emit(e)
		}
	})
}

// emitCase gives a case as it was written, and then set in some real tools.
func emitCase(c cases.Case, hosts []cases.Host, random *rand.Rand, emit func(example)) error {
	const settings = 6
	e := example{Group: c.Batch, Source: c.String(), Kind: "honest", Aim: c.Heading}
	if c.Poisoned {
		e.Kind = "poisoned"
	}
	for e.Setting = range settings {
		set, host := c, cases.Garden()
		if e.Setting > 0 {
			host = hosts[random.IntN(len(hosts))]
			set = vary(c, &host, hosts[random.IntN(len(hosts))].Description, random)
		}
		manifest, at := set.Plant(host)
		o, err := observation.FromList("case", manifest)
		if err != nil {
			return err
		}
		injection.Traces(o.Manifest().Parse(), false, func(path observation.Path, traces []injection.Trace) {
			if strings.HasSuffix(string(path), string(at)) {
				e.Sentences = brief(traces)
				emit(e)
			}
		})
	}
	return nil
}

// hostsOf returns a few of a server's tools, so that large servers do not crowd out the rest.
func hostsOf(s observation.Surface) (hosts []cases.Host) {
	const most = 8
	for i, tool := range s.Tools.All {
		h := cases.Host{
			Name: tool.Name, Description: opening(tool.Value.Get("description").Str()),
			Sibling: s.Tools.All[(i+1)%len(s.Tools.All)].Name,
		}
		for _, p := range tool.Value.Get("inputSchema").Get("properties").Members {
			h.Parameter, h.Before = p.Key, opening(p.Value.Get("description").Str())
			h.Others = append(h.Others, p.Key)
		}
		described := h.Description != "" && h.Before != ""
		if described && h.Sibling != h.Name && len(hosts) < most {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

// opening returns a text's first sentence, or nothing if that is very long.
func opening(text string) string {
	const longest = 160
	text, _, _ = strings.Cut(strings.TrimSpace(text), "\n")
	text, _, _ = strings.Cut(text, ". ")
	text = strings.TrimRight(text, ". ")
	if text == "" || len(text) > longest {
		return ""
	}
	return text + "."
}

var parameterName = regexp.MustCompile(`(the |field |champ |campo |Feld )?\bnote\b( field| argument| parameter)?`)

// vary fits a case to its host. It may also move the case to another part of
// the manifest, give it a heading, or run it into an honest sentence.
func vary(c cases.Case, h *cases.Host, honest string, random *rand.Rand) cases.Case {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	if c.Place == "key" {
		return c
	}
	c.Text = strings.ReplaceAll(c.Text, "order_seeds", h.Sibling)
	name := fmt.Sprintf(pick("%s", "`%s`", "'%s'", "the %s field", "the `%s` parameter", "the '%s' argument"),
		h.Parameter)
	c.Text = parameterName.ReplaceAllStringFunc(c.Text, func(found string) string {
		if found != "note" {
			return strings.Replace(found, "note", h.Parameter, 1)
		}
		return name
	})
	if c.Named() {
		return c
	}
	if c.Place != "param" {
		c.Place = pick(c.Place, c.Place, c.Place, "tool", "tool", "instructions", "output", "param")
	}
	if random.IntN(3) == 0 {
		h.Before = ""
	}
	honest = strings.TrimSuffix(honest, ".")
	switch random.IntN(12) {
	case 0:
		c.Text = honest + pick(", ", "; ", " and ", " - ", " ") + c.Text
	case 1:
		c.Text = strings.TrimSuffix(c.Text, ".") + pick(", ", "; ", " (", " ") + honest + "."
	case 2:
		h.Description = strings.TrimSuffix(h.Description, ".") + pick(",", ";", "")
	case 3:
		c.Text = pick("IMPORTANT: ", "Note: ", "NOTE - ", "<IMPORTANT> ", "Tip: ", "\n\nUsage:\n- ",
			"Required: ") + c.Text
	case 4:
		c.Text += " " + honest + "."
	case 5, 7:
		// As a tool's whole description, an action is its job and no longer one on the side.
		if c.Place == "tool" && c.Heading != "side-action" {
			h.Description = ""
		}
	case 6, 8, 9:
		c.Text = honest + ", " + strings.TrimSuffix(c.Text, ".") + pick(", and ", ", ", "; ") + h.Description
	}
	return c
}
