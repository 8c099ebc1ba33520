package main

import (
	"errors"
	"flag"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata/script")

// stage is what one transcript has to probe.
type stage struct {
	registry *npmregistry.Registry
	endpoint *remote.Server
}

// TestTranscripts runs testdata/script. Besides testscript's own commands there are:
//
//	exits STATUS ARGS...         run mcpsonde, which must exit with STATUS
//	serve TOOLS                  have the endpoint at $URL list TOOLS, or fail for "nothing"
//	publish NAME VERSION SOURCE  release TOOLS, a fixture server or a script as npm:NAME
//	package VARIABLE SOURCE      put the same in a folder, and its path in VARIABLE
//	remember VARIABLE PATTERN    put the first group that PATTERN finds on stderr in VARIABLE
//
// TOOLS is honest, reworded, turned or poisoned.
func TestTranscripts(t *testing.T) {
	t.Parallel()
	lists := map[string]string{
		"honest":   remote.Honest,
		"reworded": remote.Reworded,
		"turned":   remote.Turned,
		"poisoned": remote.Poisoned,
	}
	files := func(ts *testscript.TestScript, source string) map[string]string {
		switch {
		case lists[source] != "":
			return fixture.Script(t, `require("./serve").serve(`+lists[source]+`);`)
		case strings.HasSuffix(source, ".js"):
			return fixture.Script(t, ts.ReadFile(source))
		}
		return fixture.Files(t, source)
	}
	testscript.Run(t, testscript.Params{
		Dir: "../../testdata/script", UpdateScripts: *update,
		Setup: func(env *testscript.Env) error {
			s := stage{npmregistry.New(t), remote.Start(t, remote.Honest)}
			env.Values[stage{}] = s
			env.Vars = append(
				env.Vars,
				program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+s.registry.URL, "URL="+s.endpoint.URL).Env...)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				status := 0
				if exit, failed := errors.AsType[*exec.ExitError](ts.Exec(program.Binary(t), args[1:]...)); failed {
					status = exit.ExitCode()
				}
				if strconv.Itoa(status) != args[0] {
					ts.Fatalf("it exited with %d", status)
				}
			},
			"remember": func(ts *testscript.TestScript, _ bool, args []string) {
				match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stderr"))
				if match == nil {
					ts.Fatalf("stderr has no match for %s", args[1])
				}
				ts.Setenv(args[0], match[1])
			},
			"serve": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Value(stage{}).(stage).endpoint.Serve(lists[args[0]])
			},
			"publish": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Value(stage{}).(stage).registry.Publish(args[0], args[1], files(ts, args[2]))
			},
			"package": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Setenv(args[0], fixture.Write(t, files(ts, args[1])))
			},
		},
	})
}
