package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// TestEverySettingIsReadFromItsVariable gives each setting a value in the file and
// then in the environment, and wants the same from both.
func TestEverySettingIsReadFromItsVariable(t *testing.T) {
	const base = "advisor_url: http://base.test\nadvisor_model: base\n"
	special := map[string]string{
		"fail_on": "review", "sandbox": "containerd", "log_level": "debug", "advisor_key": "${env:KEY}",
		"advisor_url": "http://a.test", "public_url": "https://a.test",
	}
	variables := map[string]bool{}
	for _, s := range new(Config).settings() {
		if variables[s.variable()] {
			t.Errorf("two settings are read from %s", s.variable())
		}
		variables[s.variable()] = true
		t.Run(s.key, func(t *testing.T) {
			var inVariable, inFile string
			switch s.value.Interface().(type) {
			case string:
				inVariable = special[s.key]
				if inVariable == "" {
					inVariable = "/some/text"
				}
			case bool:
				inVariable = "true"
			case int, int64:
				inVariable = "77"
			case Duration, time.Duration:
				inVariable = "17s"
			case []string:
				inVariable, inFile = "a.test, b.test", "[a.test, b.test]"
			case []Watch, []Webhook, map[string]string:
				t.Setenv(s.variable(), "a")
				if _, err := load(t, ""); err == nil || !strings.Contains(err.Error(), "only in the configuration file") {
					t.Errorf("its variable gives %v", err)
				}
				return
			default:
				t.Fatalf("no variable can hold a %s", s.value.Type())
			}
			if inFile == "" {
				inFile = inVariable
			}
			rest := ""
			if s.key == "advise_on_review" {
				rest = base
			}
			read := func(text string) *Config {
				c, err := Load(writeFile(t, rest+text), func(c *Config) { c.File = "" })
				if err != nil {
					t.Fatal(err)
				}
				return c
			}
			unset := read("")
			want := read(fmt.Sprintf("%s: %s", strings.ReplaceAll(s.key, ".", ":\n  "), inFile))
			t.Setenv(s.variable(), inVariable)
			if diff := cmp.Diff(want, read("")); diff != "" || cmp.Equal(want, unset) {
				t.Errorf("%s does not do what the setting does\n%s", s.variable(), diff)
			}
		})
	}
}
