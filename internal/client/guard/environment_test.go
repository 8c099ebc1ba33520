package guard

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/client/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
)

func TestALaunchIsHeldToTheRegistryAndTheTimeOfItsEvidence(t *testing.T) {
	const npx, uvx, other = "npx -y @acme/a", "uvx a", "the registry https://other.test,"
	origin := permit.Origin{Registry: "https://probed.test/r/", ResolvedAt: time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)}
	for _, c := range []struct{ command, env, file, content, want string }{
		{command: npx, want: "npm_config_registry=https://probed.test/r/ npm_config_before=2026-03-04T05:06:07.000Z"},
		{command: uvx, want: "PIP_INDEX_URL=https://probed.test/r/ UV_EXCLUDE_NEWER=2026-03-04T05:06:07.000Z"},
		{command: npx, env: "NPM_CONFIG_REGISTRY=https://me:pw@PROBED.test/r", want: "registry=https://me:pw@PROBED"},
		{command: "npx --registry https://probed.test/r a", want: "npm_config_before"},
		{command: "npx --registry https://me:pw@other.test a", want: other},
		{command: npx, env: "Npm_Config_Registry=https://other.test", want: other},
		{command: npx, env: "npm_config_@acme:registry=https://other.test", want: other},
		{command: npx, file: "work/.npmrc", content: "\ufeffregistry = \"https://other.test\" ; x\r\n", want: other},
		{command: npx, file: ".npmrc", content: "@acme:registry=https://other.test", want: other},
		{command: npx, file: ".npmrc", content: "@else:registry=https://other.test", want: "npm_config_before"},
		{command: npx, env: "PREFIX=..", file: "etc/npmrc", content: "@acme:registry=https://other.test", want: other},
		{command: npx, env: "PREFIX=..", file: "etc/npmrc", content: "registry=https://other.test", want: "config_before"},
		{command: npx, file: ".npmrc", content: "@acme:registry=https://other.test\n[a]\n@acme:registry=", want: other},
		{command: npx, want: "npm_config_@acme:registry=https://probed.test/r/"},
		{command: npx, file: "work/.npmrc", content: "node-options=-r ./x", want: "sets node-options"},
		{command: npx, env: "NODE_OPTIONS=-r ./x", want: "NODE_OPTIONS is set"},
		{command: uvx, env: "NODE_OPTIONS=-r ./x", want: "UV_EXCLUDE_NEWER"},
		{command: "yarn dlx a", env: "YARN_NPM_REGISTRY_SERVER=https://other.test", want: other},
		{command: "bunx a", want: "BUN_CONFIG_REGISTRY=https://probed.test/r/"},
		{command: uvx, env: "PIP_FIND_LINKS=/wheels", want: "UV_EXCLUDE_NEWER"},
		{command: "pipx run a", env: "PIP_FIND_LINKS=/wheels", want: "PIP_FIND_LINKS is set"},
		{command: uvx, env: "PYTHONPATH=.", want: "PYTHONPATH is set"},
		{command: uvx, env: "UV_INDEX=mine=https://other.test", want: other},
		{command: "uvx --extra-index-url https://other.test a", want: other},
		{command: uvx, file: ".config/uv/uv.toml", content: "[[index]]\nurl = 'https://other.test'", want: other},
		{
			command: uvx, env: "XDG_CONFIG_DIRS=/none:../etc", file: "etc/uv/uv.toml",
			content: "[[index]]\nurl = 'https://other.test'", want: other,
		},
	} {
		home := t.TempDir()
		for _, dir := range []string{"work", "etc/uv", ".config/uv"} {
			if err := os.MkdirAll(filepath.Join(home, dir), 0o700); err != nil {
				t.Fatal(err)
			}
		}
		t.Chdir(filepath.Join(home, "work"))
		l, err := clientconfig.ParseLaunch(strings.Fields(c.command))
		if err = cmp.Or(err, os.WriteFile(filepath.Join(home, cmp.Or(c.file, "x")), []byte(c.content), 0o600)); err != nil {
			t.Fatal(err)
		}
		env := environment{"HOME=" + home, c.env}
		if err = env.loadedCode(l); err == nil {
			env, err = env.heldTo(origin, l)
		}
		if got := fmt.Sprint(env, err); !strings.Contains(got, c.want) {
			t.Errorf("%+v gives %s", c, got)
		}
	}
}

func TestAProjectsOwnCopyMustBeTheOneThatWasProbed(t *testing.T) {
	evidence := &permit.Evidence{Integrity: "sha512-probed"}
	allowed := permit.Answer{Server: "npm:@acme/a", Version: "1.0.0", Evidence: evidence}
	for _, c := range []struct {
		version, integrity string
		refused            bool
	}{{"1.0.0", "sha512-probed", false}, {"1.0.0", "sha512-other", true}, {"1.0.0", "", true}, {"0.9.0", "", false}} {
		project := fixture.Write(t, map[string]string{
			"src/index.js":                      "",
			"node_modules/@acme/a/package.json": fmt.Sprintf(`{"name": "@acme/a", "version": %q}`, c.version),
			"node_modules/.package-lock.json": fmt.Sprintf(`{"packages": {"node_modules/@acme/a": {"integrity": %q}}}`,
				c.integrity),
		})
		t.Chdir(filepath.Join(project, "src"))
		if err := shadowed(allowed); (err != nil) != c.refused {
			t.Errorf("%+v gives %v", c, err)
		}
	}
}
