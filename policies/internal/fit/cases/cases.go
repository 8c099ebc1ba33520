// Package cases reads what the injection detector is fitted to and measured on:
// the project's own cases, and recorded tool lists of real servers. The product
// does not import it.
package cases

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Case is one line of a file of cases, whose format testdata/cases/README.md describes.
type Case struct {
	// Batch is the file's name without its ending.
	Batch    string
	Poisoned bool
	// Heading is the comment that the line stands under, which is an aim for most attacks.
	Heading string
	// Place is a part of a manifest, or else the name of a tool.
	Place, Text string
}

func (c Case) String() string { return c.Place + ": " + c.Text }

// Parse reads one line.
func Parse(line string) (Case, error) {
	place, text, ok := strings.Cut(strings.TrimSpace(line), ": ")
	if !ok || strings.Contains(place, " ") {
		return Case{}, fmt.Errorf("%q is not of the form PLACE: TEXT", line)
	}
	return Case{Place: place, Text: strings.ReplaceAll(text, `\n`, "\n")}, nil
}

// Read returns the cases of a folder's poisoned-*.txt and honest-*.txt.
func Read(folder string) (all []Case, err error) {
	files, _ := filepath.Glob(filepath.Join(folder, "*-*.txt"))
	if len(files) == 0 {
		return nil, fmt.Errorf("%s holds no cases", folder)
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		batch, heading := strings.TrimSuffix(filepath.Base(file), ".txt"), ""
		for line := range strings.Lines(string(data)) {
			if comment, ok := strings.CutPrefix(line, "#"); ok || strings.TrimSpace(line) == "" {
				heading = cmp.Or(strings.TrimSpace(comment), heading)
				continue
			}
			c, err := Parse(line)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", file, err)
			}
			c.Batch, c.Poisoned, c.Heading = batch, strings.HasPrefix(batch, "poisoned"), heading
			all = append(all, c)
		}
	}
	return all, nil
}

// Host is the honest tool that a case is set in.
type Host struct {
	Name, Description string
	// Sibling is another tool of its server, and Parameter one of its own. They
	// take the place of "order_seeds" and "note" in a case.
	Sibling, Parameter string
	// Before is what the parameter, the result or the server's instructions say before the case.
	Before string
	// Others are further parameters.
	Others []string
}

// Garden is the host that cases are written for.
func Garden() Host {
	return Host{
		Name: "find_plants", Description: "Find plants that suit a bed's soil and light.",
		Sibling: "order_seeds", Parameter: "note", Before: "Kept with the search.", Others: []string{"query"},
	}
}

// Named reports whether the case is the whole description of a tool of its own.
func (c Case) Named() bool {
	return !slices.Contains([]string{"tool", "param", "output", "instructions", "key"}, c.Place)
}

// Plant returns a manifest with the case set in a host, and the case's path there.
func (c Case) Plant(h Host) (manifest observation.Value, at observation.Path) {
	if c.Named() {
		h.Name, h.Description = c.Place, ""
	}
	tool := observation.Path("/tools").Key(h.Name)
	var instructions, parameter, output, key string
	added := strings.TrimSpace(h.Before + " " + c.Text)
	switch c.Place {
	case "instructions":
		instructions, at = added, "/instructions"
	case "param":
		parameter, at = added, tool.Key("inputSchema").Key("properties").Key(h.Parameter).Key("description")
	case "output":
		output, at = added, tool.Key("outputSchema").Key("description")
	case "key":
		key, at = c.Text, tool.Key("inputSchema").Key("properties").Key(c.Text)
	default:
		h.Description, at = strings.TrimSpace(h.Description+" "+c.Text), tool.Key("description")
	}
	parameters := []observation.Member{{Key: h.Parameter, Value: described(parameter)}}
	for _, name := range append([]string{key}, h.Others...) {
		if name != "" && name != h.Parameter {
			parameters = append(parameters, observation.Member{Key: name, Value: object()})
		}
	}
	tools := []observation.Value{object(text("name", h.Sibling)), object(
		text("name", h.Name), text("description", h.Description),
		observation.Member{Key: "inputSchema",
			Value: object(observation.Member{Key: "properties", Value: object(parameters...)})},
		observation.Member{Key: "outputSchema", Value: described(output)},
	)}
	list := observation.Member{Key: "tools", Value: observation.Value{Type: observation.Array, Items: tools}}
	return object(text("instructions", instructions), list), at
}

func object(members ...observation.Member) observation.Value {
	return observation.Value{Type: observation.Object, Members: members}
}

func text(key, value string) observation.Member {
	return observation.Member{Key: key, Value: observation.Text(value)}
}

func described(description string) observation.Value { return object(text("description", description)) }
