package config

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, text string) (*Config, error) {
	t.Helper()
	return Load(writeFile(t, text), func(c *Config) { c.File, c.DataDir = "", "/data" })
}

func settingNames(t reflect.Type) (names []string) {
	for t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" && name != "-" {
			names = append(names, name)
		}
		names = append(names, settingNames(field.Type)...)
	}
	return names
}

func TestTheExampleShowsEverySettingAndLoads(t *testing.T) {
	example, err := os.ReadFile("../../../cmd/mcpsonde/packaging/config.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range settingNames(reflect.TypeFor[Config]()) {
		if !regexp.MustCompile(`(?m)^#[ -]*` + name + `:`).Match(example) {
			t.Errorf("%s is not in the example", name)
		}
	}
	c, err := load(t, regexp.MustCompile(`(?m)^#(\w|  )`).ReplaceAllString(string(example), "$1"))
	if err != nil {
		t.Fatal(err)
	}
	if want := defaults(); c.Limits != want.Limits || c.Retention != want.Retention || c.MaxAge != want.MaxAge ||
		len(c.Watches) == 0 {
		t.Errorf("the example's defaults are not the real ones: %+v", c)
	}
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	const clean = "max_age: 2d\nwatches:\n  - target: npm:a\n    args: [données]\n"
	want, err := load(t, clean)
	if err != nil || want.MaxAge != Duration(48*time.Hour) || want.Watches[0].Args[0] != "données" {
		t.Fatalf("%+v, %v", want, err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, text := range []string{"\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), utf16, "---\n" + clean + "---\n"} {
		if got, err := load(t, text); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%q: %v\n%s", text, err, cmp.Diff(want, got))
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"max_age: 7":         `"7" is not a length of time`,
		"limits: {pages: 0}": "above 0",
		"sandbox: docker":    "embedded or containerd",
		"offline: true\n---\nsandbox: containerd": "second YAML document",
		"webhooks: [{url: 'https://a.test'}]":     "a secret is needed",
		"webhooks: [{url: a.test, secret: x}]":    "must begin with https://",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", text, err, want)
		}
	}
}

func TestReferences(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "key"), []byte("\ufeff${env:INNER}\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("CREDENTIALS_DIRECTORY", dir)
	t.Setenv("OUTER", "value")
	got, err := Expand("${env:OUTER} ${credential:key} ${file:" + dir + "/key} ${HOME} $OUTER")
	if want := "value ${env:INNER} ${env:INNER} ${HOME} $OUTER"; err != nil || got != want {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
	if _, err := Expand("${env:NOT_SET_ANYWHERE}"); err == nil || !strings.Contains(err.Error(), "NOT_SET_ANYWHERE") {
		t.Errorf("a missing secret gave %v", err)
	}
}

func TestAGuardAsksAgainWithinAMinute(t *testing.T) {
	c, err := load(t, "")
	if err != nil {
		t.Fatal(err)
	}
	if c.GuardRecheck != Duration(20*time.Second) {
		t.Errorf("by default it asks every %s", time.Duration(c.GuardRecheck))
	}
	if _, err := load(t, "guard_recheck: 1m"); err == nil || !strings.Contains(err.Error(), "guard_recheck") {
		t.Errorf("a whole minute between questions gives %v", err)
	}
}
