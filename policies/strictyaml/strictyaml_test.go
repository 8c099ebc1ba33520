package strictyaml

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

type item struct {
	Name  string        `yaml:"name"`
	Count int           `yaml:"count"`
	Wait  time.Duration `yaml:"wait"`
	On    *bool         `yaml:"on"`
}

type document struct {
	Items  []item             `yaml:"items"`
	Shares map[string]float64 `yaml:"shares"`
	Hidden string             `yaml:"-"`
}

func TestWhatYAMLAllowsIsRead(t *testing.T) {
	var got document
	err := Decode([]byte("---\n# nothing\n---\nitems:\n- &a {name: 007, count: 1e3}\n- {<<: *a, name: b}\n"+
		"- {<<: [*a], wait: 2s}\nshares:\n---\n"), &got)
	want := document{Items: []item{
		{Name: "007", Count: 1000}, {Name: "b", Count: 1000}, {Name: "007", Count: 1000, Wait: 2 * time.Second},
	}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestAMistakeNamesItsLineAndKey(t *testing.T) {
	for text, want := range map[string]string{
		"items: []\n---\n---\nshares: {}": "line 3: a second YAML document",
		"items:\n- count: '4'":            `line 2: items.count is "4", which is text: write it without the quotes`,
		"items: [{count: 0.5}]":           `items.count is "0.5": write a whole number`,
		"items: [{count: four}]":          `items.count is "four": write a whole number`,
		"items: [{wait: 30}]":             `items.wait is "30": write a length of time`,
		"items: [{on: 2}]":                `items.on is "2": write true or false`,
		"items: [{name: {a: b}}]":         "items.name takes one value",
		"items: [{<<: {nam: a}}]":         "there is no setting called items.nam",
		"items: a":                        "items must be a list",
		"shares: {a: '0,5'}":              `shares.a is "0,5": write a number`,
		"shares:\n  a: 1\n  a: 2":         "line 3: shares.a is given twice, here and on line 2",
		"'-': a":                          "there is no setting called -",
		"- a":                             "line 1: the file must hold keys",
		"items: [&a {<<: *a}]":            "contains itself",
		"shares:\n\ta: 1":                 "line 2 is indented with a tab",
		"shares:\n  a:\u00a01":            "line 2 has a no-break space",
		"```yaml\nshares: {}\n```":        "line 1 is a Markdown fence",
		"items: [":                        "not valid YAML",
	} {
		if err := Decode([]byte(text), &document{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", text, err, want)
		}
	}
}
