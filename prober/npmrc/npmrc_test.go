package npmrc_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/prober/npmrc"
)

// The real npm says what each key should give.
func TestSettingsAreReadAsNPMReadsThem(t *testing.T) {
	dir := fixture.Write(t, map[string]string{
		"global/etc/npmrc": "@global:registry=g\r\n@user:registry=g\r\n",
		".npmrc": strings.Join([]string{
			"\ufeffprefix=~/global", "@user:registry = u", "@project:registry=u", "cache=~/kept", "ignore-scripts",
			"@comment:registry=a ; b", `@escaped:registry=a\#b\;c#d`, `@quoted:registry="a#b\u0041"`,
			"@single:registry='a;b'", `@half:registry="a" # b`, "@dollar:registry=$WORD${WORD}", "@unset:registry=${NONE}",
			`@literal:registry=\${WORD}`, "@${WORD}:registry=k", "# @off:registry=x", "[section]", "@inner:registry=x",
		}, "\n"),
		"project/package.json": "{}",
		"project/.npmrc":       "@project:registry=p\nhttps-proxy=http://file.test/",
	})
	env := []string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + dir,
		"WORD=word",
		"NPM_CONFIG_HTTPS_PROXY=http://variable.test/",
	}
	keys := []string{"cache", "ignore-scripts", "https-proxy"}
	for scope := range strings.FieldsSeq(
		"global user project comment escaped quoted single half dollar unset literal word off inner") {
		keys = append(keys, "@"+scope+":registry")
	}
	npm := exec.Command(need.Program(t, "npm"), append([]string{"config", "get", "--no-update-notifier"}, keys...)...)
	npm.Dir, npm.Env = filepath.Join(dir, "project"), env
	said, err := npm.Output()
	lines := strings.Split(strings.TrimSpace(string(said)), "\n")
	if err != nil || len(lines) != len(keys) {
		t.Fatalf("npm said %q: %v", said, err)
	}
	settings := npmrc.Load(npmrc.Sources{Env: env, Project: npm.Dir})
	for i, key := range keys {
		if got := key + "=" + settings[key]; got != strings.TrimSuffix(lines[i], "undefined") {
			t.Errorf("got %s, and npm %s", got, lines[i])
		}
	}
}
