//go:build corpus

package prober

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// ListWithSDK has the official Python SDK's client start a Python server as it
// was observed, both in one sandbox. It returns the client's two streams.
func (p *Prober) ListWithSDK(
	ctx context.Context,
	o *observation.Observation,
) (stdout []byte, stderr string, err error) {
	r := Request{Target: Target{kind: KindPyPI}}
	spec := source.Spec{Name: o.Package.Name, Version: o.Version, Progress: func(string) {}}
	spec.Before, _ = time.Parse(time.DateOnly, o.Recipe.DependenciesBefore) // mostly there is none
	server, err := p.source(r).Prepare(ctx, spec)
	if err != nil {
		return nil, "", err
	}
	defer server.Close()
	options := p.options
	options.Python = filepath.Join(server.Sandbox.Toolchain, "bin/python3")
	samePython := New(options)
	defer samePython.Close()
	sdk, err := samePython.source(r).Prepare(ctx, source.Spec{Name: "mcp", Progress: spec.Progress})
	if err != nil {
		return nil, "", err
	}
	defer sdk.Close()

	c, installed := server.Sandbox, sdk.Sandbox.Mounts[0].Source
	c.Mounts = append(c.Mounts, sandbox.Mount{Source: installed, Target: "/sdk"},
		sandbox.Mount{Source: "testdata/sdk_client.py", Target: "/client.py"})
	_, site, _ := strings.Cut(sdk.Members[1].Dir, "/files/")
	at := slices.IndexFunc(server.Commands, func(c source.Command) bool { return c.Name == o.Recipe.Bin })
	c.Args = slices.Concat([]string{sandbox.ToolchainDir + "/bin/python3", "-I", "-S", "/client.py", "/sdk/" + site},
		[]string{o.Manifest().ProtocolVersion}, server.Commands[at].Args, o.Recipe.ExtraArgs)
	for _, v := range o.Recipe.Placeholders {
		c.Env = append(c.Env, v.Name+"="+v.Value)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*p.options.Limits.Timeout)
	defer cancel()
	process, err := p.start(ctx, c)
	if err != nil {
		return nil, "", err
	}
	defer process.Close()
	var said source.Tail
	go func() { _, _ = io.Copy(&said, process.Stderr) }()
	stdout, err = io.ReadAll(process.Stdout)
	return stdout, said.String(), err
}
