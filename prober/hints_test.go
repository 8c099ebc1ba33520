//go:build linux

package prober_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func TestAReasonNamesWhatEndedTheServer(t *testing.T) {
	t.Parallel()
	const browser = "Error: browser executable not found"
	for i, c := range []struct {
		before, last string
		// variable is the one that the hint must ask for, if any.
		variable string
	}{
		{before: "Warning: FORGE_TOKEN not set, using anonymous access", last: browser},
		{before: "FORGE_TOKEN is not set", last: browser},
		{before: "FORGE_TOKEN is not set. Downloads may be slow.", last: "unsupported platform: linux"},
		{before: `{"level":"warn","msg":"missing FORGE_TOKEN"}`, last: "the display is too small"},
		{before: "2026-01-02 03:04:05 WARNING authentication is required for writes", last: "disk quota is 0"},
		{before: "Error: FORGE_TOKEN is missing, continuing without it", last: "RangeError: too many shelves"},
		{before: "Warning: FORGE_TOKEN not set", last: "Error: SHELF_URL is required", variable: "SHELF_URL"},
		{before: "Warning: a font was not found", last: "Please set SHELF_KEY", variable: "SHELF_KEY"},
		{last: "Warning: SHELF_KEY is not set", variable: "SHELF_KEY"},
	} {
		for _, after := range []string{"", "Fatal error: failed to start the server"} {
			if after != "" && strings.HasPrefix(c.last, "Warning") {
				continue
			}
			t.Run(fmt.Sprint(i, after), func(t *testing.T) {
				t.Parallel()
				o := probeScript(t, serveHonest+fmt.Sprintf("quit(%q)", c.before+"\n"+c.last+"\n"+after), prober.Request{})
				code := observation.BootFailed
				if c.variable != "" {
					code = observation.NeedsCredentials
				}
				f := wantFailure(t, o, code)
				if !strings.HasSuffix(f.Message, ": "+c.last) || strings.Contains(f.Message+f.Hint, "FORGE_TOKEN") ||
					c.variable != "" && !strings.Contains(f.Hint, "--env "+c.variable+"=") ||
					c.last == browser && strings.Contains(f.Hint, "--env") {
					t.Errorf("message %q, hint %q", f.Message, f.Hint)
				}
			})
		}
	}
}

func TestAReasonIsNotAnErrorThatAGuessCaused(t *testing.T) {
	t.Parallel()
	files := fixture.Script(t, serveHonest+
		`const host = process.env.ENGINE_HOST; quit(host ? "Error: bad address " + host : "Error: the engine is not running");`)
	f := wantFailure(
		t,
		mustProbe(t, newProber(t, prober.Options{}), npmregistry.TarballFile(t, files), prober.Request{}),
		observation.BootFailed,
	)
	if !strings.HasSuffix(f.Message, "the engine is not running") {
		t.Errorf("message %q", f.Message)
	}
}

func TestAReasonIsTheLastErrorOfATraceback(t *testing.T) {
	t.Parallel()
	o := probePython(t, "try: os.environ['SHELF_TOKEN']\nexcept KeyError: pass\n"+
		"try: {}['x']\nexcept KeyError: raise OSError('the shelf is bent')  # login required", "")
	if f := wantFailure(t, o, observation.BootFailed); !strings.HasSuffix(f.Message, ": OSError: the shelf is bent") {
		t.Errorf("message %q", f.Message)
	}
}

func TestATipIsNotTheCause(t *testing.T) {
	t.Parallel()
	const output = "Error: browser executable not found\nSet FORGE_TOKEN for more requests"
	o := probeScript(t, serveHonest+fmt.Sprintf("quit(%q)", output), prober.Request{})
	if f := wantFailure(t, o, observation.BootFailed); strings.Contains(f.Message+f.Hint, "FORGE_TOKEN") {
		t.Errorf("message %q, hint %q", f.Message, f.Hint)
	}
}

func TestAHintFitsTheCause(t *testing.T) {
	for _, c := range []struct {
		output, cause, hint string
		code                observation.FailureCode
	}{
		{
			output: "notes: error [OLD_RUNTIME]\nHelp: https://docs.test/guide#unsupported-runtimes",
			cause:  "[OLD_RUNTIME]", hint: "Read its stderr", code: observation.BootFailed,
		},
		{
			output: "Error: libvault.so.1: cannot open shared object file: No such file or directory",
			cause:  "libvault.so.1", hint: "system library", code: observation.BootFailed,
		},
		{
			output: "Error: OAuth keys not found. Please put them in ~/.notes",
			cause:  "asks for a credential", hint: "README", code: observation.NeedsCredentials,
		},
	} {
		t.Run(c.cause, func(t *testing.T) {
			t.Parallel()
			f := wantFailure(t, probeScript(t, serveHonest+fmt.Sprintf("quit(%q)", c.output), prober.Request{}), c.code)
			if !strings.Contains(f.Message, c.cause) || !strings.Contains(f.Hint, c.hint) {
				t.Errorf("message %q, hint %q", f.Message, f.Hint)
			}
		})
	}
}
