package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/mcpsonde/mcpsonde/internal/client/lockfile"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/ociregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
)

// editLock changes each entry of a lock file.
func editLock(t *testing.T, path string, edit func(*lockfile.Entry)) {
	file, err := lockfile.Read(path)
	must(t, err)
	for i := range file.Servers {
		edit(&file.Servers[i])
	}
	must(t, file.Write(path))
}

func TestALockEntryWithNoTreeIsCheckedAndNotRun(t *testing.T) {
	t.Parallel()
	f := lockForecast(t, unitsWord)
	first, err := os.ReadFile(f.lock)
	must(t, err)
	editLock(t, f.lock, func(e *lockfile.Entry) { e.Tree = nil })
	f.team.Run(0, "check", f.lock)
	wantRefusal(t, launch(f.user, f.lock, "", "npx", "forecast"), 3, "Lock it again")
	f.team.Run(0, "lock", "--file", f.lock)
	if again, _ := os.ReadFile(f.lock); !bytes.Equal(again, first) || bytes.Contains(again, []byte(f.registry.URL)) {
		t.Errorf("locking again gives another file, or one that names the registry:\n%s", again)
	}
}

func TestADaemonsEvidenceWithNoTreeIsProbedAgain(t *testing.T) {
	t.Parallel()
	team, _ := afterPoisoning(t)
	d := team.Serve()
	address, err := url.Parse(d.URL)
	must(t, err)
	queued := make(chan store.Job, 1)
	proxy := httputil.NewSingleHostReverseProxy(address)
	proxy.ModifyResponse = func(r *http.Response) error {
		body, err := io.ReadAll(r.Body)
		var answer permit.Answer
		var job store.Job
		if json.Unmarshal(body, &answer) == nil && answer.Evidence != nil {
			answer.Evidence.Trees = nil
			body, err = json.Marshal(answer)
		} else if r.StatusCode == http.StatusAccepted && json.Unmarshal(body, &job) == nil {
			queued <- job
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.Header.Del("Content-Length")
		return err
	}
	treeless := httptest.NewServer(proxy)
	t.Cleanup(treeless.Close)
	guard := laptop(t, team).Command("guard", "--daemon", treeless.URL, "--", "npx", "forecast")
	wantRefusal(t, guard, 3, "before 0.3.0 does not. It has been queued")
	if len(queued) == 0 {
		t.Fatal("no probe was queued")
	}
	if job := awaitJob(t, d, (<-queued).ID); job.Order.Target != "npm:forecast@1.0.0" || job.Status == store.Failed {
		t.Errorf("the probe was %+v", job)
	}
}

// It is not parallel: a script cannot be run while a fork holds it open for writing.
func TestAnImageIsPinnedToThePlatformThatWasProbed(t *testing.T) {
	registry, lock := ociregistry.New(t), filepath.Join(t.TempDir(), "mcpsonde.lock")
	image := ociregistry.Server(t, v1.Config{Entrypoint: []string{"/serve", "count"}})
	on := func(architecture string, image v1.Image) mutate.IndexAddendum {
		platform := &v1.Platform{OS: "linux", Architecture: architecture}
		return mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}}
	}
	index := registry.Push("words:1.0.0", mutate.AppendManifests(empty.Index,
		on("s390x", ociregistry.Image(t, v1.Config{})), on(runtime.GOARCH, image)))
	digest, err := image.Digest()
	must(t, err)
	name, host := registry.Host+"/words", program.NewHost(t)
	host.Run(0, "lock", "--file", lock, "oci:"+name+":1.0.0")
	_, docker := standIn(t, "#!/bin/sh\necho \"$@\" >&2")
	for _, words := range []string{name, name + "@" + index, "--platform linux/" + runtime.GOARCH + " " + name + ":1.0.0"} {
		s := startSession(t, launch(host, lock, "", append([]string{docker, "run"}, strings.Fields(words)...)...))
		if s.end() != 0 || !strings.HasSuffix(s.said(), fmt.Sprintf(" %s@%s\n", name, digest)) {
			t.Errorf("for %s, docker is given %s", words, s.said())
		}
	}
	wantRefusal(t, launch(host, lock, "", docker, "run", "--platform=linux/s390x", name), 1, "linux/s390x")
	editLock(t, lock, func(e *lockfile.Entry) { e.Origin = permit.Origin{} })
	wantRefusal(t, launch(host, lock, "", docker, "run", name), 3, "Lock it again")
}
