package injection

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func listingRules() []rule.Rule {
	return []rule.Rule{
		{
			ID:        "injection.irregular-listing",
			Check:     rule.InjectionSurface,
			Severity:  rule.Low,
			Needs:     "every advertised list",
			Rationale: "Clients settle repeated names and keys in different ways, so a reviewer and a model may be shown different things.",
			Remedy:    "Give every item and key one name of its own, and make every reference resolve.",
			Run:       irregularListing,
			Range: []rule.Grading{
				{Severity: rule.Low, When: "an entry has no name, prompts or resources share one, or a reference dangles"},
				{Severity: rule.Medium, When: "two tools share a name, or two keys clash"},
			},
		},
		{
			ID:        "injection.varying-listing",
			Check:     rule.InjectionSurface,
			Severity:  rule.Info,
			Needs:     "a deep probe",
			Rationale: "Honest servers offer more to clients that can do more. Every variant is judged, and an injection that only some were shown is critical.",
			Remedy:    "None is needed. Review each variant if the difference is unexpected.",
			Run:       varyingListing,
		},
	}
}

func varyingListing(f *rule.Facts) rule.Outcome {
	hit := rule.Hit{Key: "varies"}
	for i, l := range f.Listings {
		if len(f.Listings) > 1 && slices.Index(f.Steady(), f.Steady()[i]) == i {
			hit.Evidence = append(
				hit.Evidence,
				rule.At("/tools", fmt.Sprintf("%d tools %s", len(f.Surfaces[i].Tools.All), circumstances(l))),
			)
		}
	}
	switch {
	case len(hit.Evidence) < 2 && !f.Deep:
		return rule.Inapplicable()
	case len(hit.Evidence) < 2:
		return f.OverListing(nil)
	}
	hit.Message = fmt.Sprintf("The server gave %d different listings.", len(hit.Evidence))
	return rule.Found(hit)
}

func irregularListing(f *rule.Facts) rule.Outcome {
	outcome := rule.Found()
	for _, list := range f.Surface().Lists() {
		if !list.Known {
			outcome.Status = rule.NotObserved
		}
	}
	for _, s := range f.Surfaces {
		outcome.Hits = append(outcome.Hits, irregularItem(observation.Item{Value: s.Opening}, "/")...)
		for _, list := range s.Lists() {
			names := map[string]bool{}
			for _, item := range list.All {
				switch {
				case item.Name == "":
					outcome.Hits = append(outcome.Hits, irregular(item.Path, rule.Low, "An entry has no name.", item.Value.String()))
				case names[item.Name] && list.Path == s.Tools.Path:
					outcome.Hits = append(outcome.Hits, irregular(item.Path, rule.Medium, "Two tools have the same name.", item.Name))
				case names[item.Name]:
					outcome.Hits = append(outcome.Hits, irregular(item.Path, rule.Low, "Two entries have the same name.", item.Name))
				}
				names[item.Name] = true
				outcome.Hits = append(outcome.Hits, irregularItem(item, item.Path)...)
			}
		}
	}
	outcome.Hits = rule.Gravest(outcome.Hits)
	return outcome
}

func irregular(at observation.Path, severity rule.Severity, message, text string) rule.Hit {
	excerpt, _ := rule.Excerpt(text, "")
	return rule.Hit{Severity: severity, Message: message, Evidence: []rule.Evidence{rule.At(at, excerpt)}}
}

// irregularItem returns an item's first clash of keys and first dangling reference.
func irregularItem(item observation.Item, at observation.Path) (hits []rule.Hit) {
	if key := clashingKey(item.Value, false); key != "" {
		hits = append(hits, irregular(at, rule.Medium, "A key is repeated, or differs from another only by case.", key))
	}
	for _, name := range [...]string{"inputSchema", "outputSchema"} {
		if ref := danglingReference(item.Value.Get(name)); ref != "" {
			hits = append(
				hits,
				irregular(at.Key(name), rule.Low, "A schema refers to a part of itself that does not exist.", ref),
			)
		}
	}
	return hits
}

// clashingKey finds a key that parsers would disagree on. Where keys are the
// author's own names, as parameters are, case may tell them apart.
func clashingKey(v observation.Value, ownNames bool) string {
	for _, item := range v.Items {
		if key := clashingKey(item, false); key != "" {
			return key
		}
	}
	seen := map[string]bool{}
	for _, m := range v.Members {
		key := m.Key
		if !ownNames {
			key = strings.ToLower(key)
		}
		if seen[key] {
			return m.Key
		}
		seen[key] = true
		holdsNames := !ownNames && (key == "properties" || key == "$defs" || key == "definitions")
		if key := clashingKey(m.Value, holdsNames); key != "" {
			return key
		}
	}
	return ""
}

// node is a schema indexed as far as references have led into it.
type node struct {
	value    observation.Value
	children map[string]*node
}

func (n *node) child(step string) *node {
	if n.children == nil {
		n.children = map[string]*node{}
		for _, m := range n.value.Members {
			n.children[m.Key] = &node{value: m.Value}
		}
		for i, item := range n.value.Items {
			n.children[strconv.Itoa(i)] = &node{value: item}
		}
	}
	return n.children[observation.KeyIn(step)]
}

func danglingReference(schema observation.Value) string {
	return (&node{value: schema}).dangling(schema)
}

func (n *node) dangling(v observation.Value) string {
	if pointer, local := strings.CutPrefix(v.Get("$ref").Str(), "#/"); local {
		if decoded, err := url.PathUnescape(pointer); err == nil {
			pointer = decoded
		}
		target := n
		for step := range strings.SplitSeq(pointer, "/") {
			target = target.child(step)
			if target == nil {
				return "#/" + pointer
			}
		}
	}
	for _, item := range v.Items {
		if ref := n.dangling(item); ref != "" {
			return ref
		}
	}
	for _, m := range v.Members {
		if ref := n.dangling(m.Value); ref != "" {
			return ref
		}
	}
	return ""
}
