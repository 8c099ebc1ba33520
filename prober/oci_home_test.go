//go:build linux

package prober_test

import (
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/mcpsonde/mcpsonde/internal/testkit/ociregistry"
	"github.com/mcpsonde/mcpsonde/prober"
)

func TestAnImageThatUsesItsHomeAndWritesToItsRoot(t *testing.T) {
	t.Parallel()
	const start = `#!/bin/sh
read -r installed < "$HOME/.local/lib/name" && echo written > /state && echo > ./log && read -r state < /state &&
	read -r key < "$HOME/.ssh/id_rsa" && exec /serve "$installed" "$state"`
	registry, p := ociregistry.New(t), newProber(t, prober.Options{})
	for home, config := range map[string]v1.Config{
		"/root": {}, "/home/app": {User: "app"}, "/var/app": {User: "77:77"}, "/opt/own": {Env: []string{"HOME=/opt/own"}},
		"/home/user": {Env: []string{"HOME=/home/user"}},
	} {
		config.Env = append(config.Env, "PATH="+home+"/.local/bin")
		config.Cmd, config.WorkingDir = []string{"start"}, home+"/app"
		registry.Push("notes:1", ociregistry.Server(t, config, ociregistry.Tar(t,
			layerEntry{Name: "etc/passwd", Content: "app:x:5:5::/home/app:/bin/sh\nother:x:77:77::/var/app:/bin/sh\n"},
			layerEntry{Name: home + "/.local/bin/start", Content: start}, layerEntry{Name: home + "/app/main"},
			layerEntry{Name: home + "/.local/lib/name", Content: "installed\n"},
		)))
		o := mustProbe(t, p, "oci:"+registry.Host+"/notes:1", prober.Request{Deep: true})
		wantTools(t, o, "installed", "written")
		if len(o.Behaviour.Outline().DecoysRead) != 1 || len(o.Quirks) > 0 {
			t.Errorf("%s: behaviour %+v, quirks %v", home, o.Behaviour.Events, o.Quirks)
		}
	}
}
