package clientconfig

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/shlex"

	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func launchOf(t *testing.T, line string) (*Launch, error) {
	words, err := shlex.Split(line)
	if err != nil {
		t.Fatal(err)
	}
	return ParseLaunch(words)
}

func TestALaunchIsPinned(t *testing.T) {
	for line, want := range map[string]string{
		"npx -y forecast --city x":             "npx -y forecast@1.2.3 --city x",
		"/usr/bin/npx @acme/forecast@latest":   "/usr/bin/npx @acme/forecast@1.2.3",
		"npx -y forecast@next":                 "npx -y forecast@1.2.3",
		"npx -y forecast@^1.0":                 "npx -y forecast@1.2.3",
		"npx -y forecast@1.2.3":                "npx -y forecast@1.2.3",
		"npx --package=forecast forecast":      "npx --package=forecast@1.2.3 forecast",
		"npm exec -y forecast -- --city x":     "npm exec -y forecast@1.2.3 -- --city x",
		"npx --yes=true forecast":              "npx --yes=true forecast@1.2.3",
		"npx --no-fund -y forecast --city x":   "npx --no-fund -y forecast@1.2.3 --city x",
		"pnpm dlx forecast":                    "pnpm dlx forecast@1.2.3",
		"env CITY=x npx forecast":              "npx forecast@1.2.3",
		`bash -lc "npx -y forecast 'a b'"`:     `bash -lc exec 'npx' '-y' 'forecast@1.2.3' 'a b'`,
		"uvx -p 3.12 forecast":                 "uvx -p 3.12 forecast@1.2.3",
		"uvx --from forecast>=1 serve":         "uvx --from forecast==1.2.3 serve",
		"uvx forecast[maps]@latest":            "uvx forecast[maps]==1.2.3",
		"podman run --rmi --net host acme/a":   "podman run --rmi --net host acme/a@sha256:ab",
		"pipx run forecast":                    "pipx run forecast==1.2.3",
		"docker run -i -e KEY acme/forecast x": "docker run -i -e KEY acme/forecast@sha256:ab x",
		"docker run -i acme/forecast:1.2.3":    "docker run -i acme/forecast@sha256:ab",
	} {
		l, err := launchOf(t, line)
		if err != nil {
			t.Errorf("%s: %v", line, err)
		} else if got := strings.Join(l.Pinned("1.2.3", "sha256:ab"), " "); got != want {
			t.Errorf("%s is pinned as %s", line, got)
		}
	}
}

func TestALaunchThatRunsAnythingElseIsRefused(t *testing.T) {
	evidence := &permit.Evidence{Bins: []string{"forecast"}, With: []string{"maps==1"}}
	evidence.Platform = "linux/amd64"
	for line, want := range map[string]string{
		"node server.js":                    "no published package",
		"npx tsx server.ts":                 "no published package",
		"npx":                               "no published package",
		"./npx forecast":                    "working folder",
		"sudo npx forecast":                 "would run too",
		"npx -y cross-env A=1 npx forecast": "wrapper",
		"npx -y mcp-remote https://forecast.invalid/mcp":   "relay",
		"npx --node-options=--require=./x.js forecast":     "--node-options",
		"npx -p forecast -p other forecast":                "more than one package",
		"npx -p forecast sh":                               `the program "sh"`,
		"npx forecast@npm:other":                           "not from a registry",
		"npx forecast@github:acme/other":                   "not from a registry",
		"npx ${NAME:-forecast}":                            "variable",
		"npm exec forecast --registry=http://other.test":   "put -- before",
		"npx --yes=other forecast":                         "--yes",
		"npx -y --quiet=false forecast":                    "--quiet",
		"npm exec --no-fund=other forecast":                "--no-fund",
		"npx --registry= forecast":                         "no value",
		"npx --loglevel --registry forecast other":         "no value",
		"npx --no-audit forecast --registry=http://o.test": "put -- before",
		"npx -p forecast --bun forecast -p other":          "put -- before",
		`sh -c "npx forecast; id"`:                         "shell command",
		`sh -c "npx forecast > out"`:                       "shell command",
		`sh -c "npx $NAME"`:                                "shell command",
		"uvx --with-requirements r.txt forecast":           "--with-requirements",
		"docker run -ieNODE_OPTIONS=-r acme/forecast":      "NODE_OPTIONS",
		"docker run -tie LD_PRELOAD acme/forecast":         "LD_PRELOAD",
		"podman run --tls-verify acme/other acme/forecast": "--tls-verify",
		"podman run --rootfs=true acme/forecast":           "--rootfs",
		"docker run --health-cmd id acme/forecast":         "--health-cmd",
		"uvx --python ./python forecast":                   "working folder",
		"uvx --from forecast python -m other":              "Python itself",
		"uvx --with maps==2 forecast":                      "maps==2",
		"uvx forecast[all]":                                `extra "all"`,
		"docker run --platform linux/arm64 acme/forecast":  `platform "linux/arm64"`,
		"docker run --entrypoint sh acme/forecast":         "entry point",
		"docker run -e NODE_OPTIONS=-r acme/forecast":      "NODE_OPTIONS",
	} {
		l, err := launchOf(t, line)
		if err == nil {
			err = l.Unprobed(evidence)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", line, err, want)
		}
	}
}

func TestAServerGetsTheArgumentsThatItsLauncherWouldPass(t *testing.T) {
	for line, want := range map[string]string{
		"npx -y forecast --city x":                         "[-y] [--city x] false",
		"npx forecast -- --city":                           "[] [-- --city] false",
		"npx --no-fund forecast -- --city":                 "[--no-fund] [--city] false",
		"npm exec forecast x -- --city --":                 "[] [x --city --] false",
		"npm exec -- forecast -- --city":                   "[] [-- --city] false",
		"npx -p forecast serve x":                          "[-p=forecast] [x] false",
		"npx --registry http://m.test forecast":            "[--registry=http://m.test] [] true",
		"npx --@acme:registry=http://m.test forecast":      "[--@acme:registry=http://m.test] [] true",
		"uvx --resolution lowest -p 3.12 -U forecast -p 1": "[--resolution=lowest -p=3.12 -U] [-p 1] true",
	} {
		l, err := launchOf(t, line)
		if err != nil {
			t.Errorf("%s: %v", line, err)
		} else if got := fmt.Sprint(l.Flags, l.Args, l.Steered); got != want {
			t.Errorf("%s gives %s", line, got)
		}
	}
}

func TestALaunchGetsTheTreeAndTheProgramThatWereProbedForIt(t *testing.T) {
	evidence := &permit.Evidence{}
	probed := func(bin string, recipe observation.Recipe) {
		evidence.AddLaunch(permit.Origin{Command: bin}, recipe, []observation.Pin{{Name: fmt.Sprint(len(evidence.Bins))}})
		evidence.Manifests = append(evidence.Manifests, observation.Manifest{})
	}
	probed("admin", observation.Recipe{Program: "admin", Extras: []string{"maps"}})
	probed("serve", observation.Recipe{})
	probed("serve", observation.Recipe{Args: []string{"older"}})
	probed("serve", observation.Recipe{Extras: []string{"tides"}})
	for line, want := range map[string]string{
		"uvx forecast": "serve 1", "uvx --from forecast[maps] admin": "admin 0", "uvx forecast[tides]": "serve 3",
		"uvx forecast[maps,tides]": "serve",
	} {
		l, err := launchOf(t, line)
		if err != nil {
			t.Fatal(err)
		}
		got := l.Program(evidence)
		if tree, found := l.Tree(evidence); found {
			got += " " + tree.Pins[0].Name
		}
		if got != want {
			t.Errorf("%s gets %q, want %q", line, got, want)
		}
	}
}
