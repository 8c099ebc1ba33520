package sandbox_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/sandbox"
)

func TestHostIsHidden(t *testing.T) {
	planted := rand.Text()
	check(t, os.Setenv("PLANTED", planted))
	onBoth(t, func(t bench) {
		dir := writeFiles(
			t,
			t.TempDir(),
			map[string]string{"planted": planted, "app/file": "", "etc/npmrc": planted, "bin/tool": "#!/bin/sh\necho tool"},
		)
		c := shell(
			`tool; env; cat /proc/*/environ /opt/toolchain/etc/npmrc /app/../planted `+dir+`/planted /proc/1/root`+dir+`/planted
			ls -d /root /run /sys /var /usr/local /etc/shadow /home/*; true`,
			sandbox.Mount{Source: dir + "/app", Target: "/app"},
		)
		c.Toolchain = dir
		out, _ := t.finish(t.start(c))
		if strings.Contains(out, planted) || !strings.HasPrefix(out, "tool\n") ||
			!strings.HasSuffix(strings.ReplaceAll(out, "\x00", "\n"), "\n/home/user\n") {
			t.Errorf("the sandbox saw:\n%s", out)
		}
	})
}

func TestIdentity(t *testing.T) {
	onBoth(t, func(t bench) {
		t.expectOutput(
			shell(`id -u; pwd; uname -n; awk '/^(Cap|NoNewPrivs|Seccomp:)/ {printf "%d", $2 !~ /^0+$/}' /proc/self/status
			awk '$2 == 0 {print "host root is mapped"}' /proc/self/uid_map; echo >/dev/stdout; ls /proc/self/fd`),
			"1000\n/home/user/project\nworkstation\n0000011\n0\n1\n2\n3\n",
		)
	})
}

func TestOnlyTmpfsIsWritable(t *testing.T) {
	onBoth(t, func(t bench) {
		dir := t.TempDir()
		check(t, os.Chmod(dir, 0o777))
		c := shell(
			`for d in / /etc /usr /usr/bin /usr/lib /home /dev /app /tmp /dev/shm ~ .; do touch $d/x 2>/dev/null && echo $d; done
			head -c 2000000 /dev/zero >/tmp/x || echo tmp full; head -c 2000000 /dev/zero >~/x || echo home full`,
			sandbox.Mount{Source: dir, Target: "/app"},
		)
		c.Limits = sandbox.Limits{Tmp: 1 << 20, Home: 1 << 20}
		t.expectOutput(c, "/tmp\n/dev/shm\n/home/user\n.\ntmp full\nhome full\n")
	})
}

func TestHostLoopbackIsOutOfReach(t *testing.T) {
	onBoth(t, func(t bench) {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		defer listener.Close()
		for _, unobserved := range []bool{false, true} {
			c := fixture("dial", listener.Addr().String())
			c.Unobserved = unobserved
			t.expectOutput(c, "true\n")
		}
	})
}

func TestSystemCallsMatchRunc(t *testing.T) {
	t.Parallel()
	answers := func(executor sandbox.Executor) string {
		b := newBench(t, executor)
		out, _ := b.finish(b.start(fixture("syscalls")))
		return out
	}
	embedded := answers(sandbox.Embedded)
	for _, want := range []string{
		"getpid=", "read=EBADF", "mount=EPERM", "unshare=EPERM", "clone-invalid=EINVAL", "clone-newuser=EPERM", "clone3=ENOSYS",
		"keyctl=EPERM", "personality-high-bits=EPERM", "socket-inet=", "socket-raw=EPERM", "socket-vsock-high-bits=EPERM",
	} {
		if !strings.Contains(embedded, want+"\n") {
			t.Errorf("no %s in:\n%s", want, embedded)
		}
	}
	if diff := cmp.Diff(answers(sandbox.Containerd), embedded); diff != "" {
		t.Errorf("-runc +embedded:\n%s", diff)
	}
}

func TestOtherABIIsKilled(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("x32 exists only on x86-64")
	}
	t.Parallel()
	if r := newBench(t, sandbox.Embedded).start(fixture("x32")).Wait(); r.Signal != "SIGSYS" {
		t.Errorf("ended with %d %q", r.ExitCode, r.Signal)
	}
}

func TestWritableMount(t *testing.T) {
	onBoth(t, func(t bench) {
		dir := writeFiles(t, filepath.Join(t.TempDir(), "a"), map[string]string{"given": "1"})
		t.expectOutput(shell(`cd /out; echo 2 >>given; mkdir d; echo 3 >d/f; chmod 4700 given; mkfifo pipe; chmod 0 d/f d`,
			sandbox.Mount{Source: dir, Target: "/out", Mode: sandbox.Writable}), "")
		if mode := must(os.Stat(dir + "/given")).Mode(); mode != 0o755 {
			t.Errorf("a set-uid file came out as %v", mode)
		}
		check(t, os.Rename(dir, dir+"b"))
		t.expectOutput(
			shell(`cd /app; ls; cat given d/f`, sandbox.Mount{Source: dir + "b", Target: "/app"}),
			"d\ngiven\n12\n3\n",
		)
		check(t, os.RemoveAll(dir+"b"))
	})
}

func TestPrivateSource(t *testing.T) {
	onBoth(t, func(t bench) {
		dir := writeFiles(t, t.TempDir(), map[string]string{"f": "private"})
		check(t, errors.Join(os.Chmod(dir, 0o700), os.Chmod(dir+"/f", 0o600)))
		t.expectOutput(
			shell(
				`cat /app/f /file`,
				sandbox.Mount{Source: dir, Target: "/app"},
				sandbox.Mount{Source: dir + "/f", Target: "/file"},
			),
			"privateprivate",
		)
	})
}

func TestScratchMount(t *testing.T) {
	onBoth(t, func(t bench) {
		dir, kept := writeFiles(t, t.TempDir(), map[string]string{"pkg/f": "old"}), filepath.Join(t.TempDir(), "kept")
		c := shell(
			`cat f; printf new >f; chmod 0 f; ln -s /etc/passwd link`,
			sandbox.Mount{Source: dir, Target: "/app", Mode: sandbox.Scratch},
		)
		c.Dir = "/app/pkg"
		check(t, t.expectOutput(c, "old").Export("/app", kept))
		got := []string{
			string(must(os.ReadFile(dir + "/pkg/f"))),
			string(must(os.ReadFile(kept + "/pkg/f"))),
			must(os.Readlink(kept + "/pkg/link")),
		}
		if diff := cmp.Diff([]string{"old", "new", "/etc/passwd"}, got); diff != "" {
			t.Error(diff)
		}

		c.Args[2] = "truncate -s 1000000000000 sparse"
		if t.expectOutput(c, "").Export("/app", t.TempDir()) == nil {
			t.Error("a terabyte of holes was exported")
		}
	})
}

func TestLayeredMount(t *testing.T) {
	onBoth(t, func(t bench) {
		dir := writeFiles(t, t.TempDir(), map[string]string{"pkg/f": "old", "pkg/gone": ""})
		c := shell(
			`cd /app/pkg; cat f; printf new >f; rm gone; mkdir logs; printf 1 >>count; cat f count; ls /app`,
			sandbox.Mount{Source: dir, Target: "/app", Mode: sandbox.Layered},
		)
		first := t.expectOutput(c, "oldnew1pkg\n")
		var written []string
		for _, e := range first.Wait().Events {
			if e.Kind == sandbox.EventWrite {
				written = append(written, e.Path)
			}
		}
		if diff := cmp.Diff([]string{"/app/pkg/count", "/app/pkg/f", "/app/pkg/gone", "/app/pkg/logs"}, written); diff != "" {
			t.Error(diff)
		}
		c.Args[2] = "cd /app/pkg; cat f; ls"
		t.expectOutput(c, "oldf\ngone\n")
		c.Args[2], c.HomeFrom = "cd /app/pkg; cat f count", first
		t.expectOutput(c, "new1")

		c.Args[2], c.HomeFrom, c.Dir = "printf here >g; cat g", nil, "/app/pkg"
		t.expectOutput(c, "here")
		c.Args[2], c.Dir = "cd /app; for i in $(seq 300); do : >$i; done", ""
		if capped := t.expectOutput(c, "").Wait().Capped; len(capped) > 0 {
			t.Errorf("many files beside the code capped %v", capped)
		}
		c.Args[2], c.Limits.Scratch = "head -c 9000000 /dev/zero >/app/big 2>/dev/null || printf full", 4<<20
		t.expectOutput(c, "full")
		if left := must(filepath.Glob(dir + "/*/*")); len(left) != 2 || string(must(os.ReadFile(dir+"/pkg/f"))) != "old" {
			t.Errorf("the folder itself has changed, and holds %v", left)
		}
	})
}

func TestImage(t *testing.T) {
	onBoth(t, func(t bench) {
		outside := writeFiles(t, t.TempDir(), map[string]string{"hosts": "the host's"})
		image := writeFiles(
			t,
			t.TempDir(),
			map[string]string{"etc/release": "image ", "home/node/f": "home ", "srv/private": "private "},
		)
		check(t, errors.Join(os.Chmod(image+"/srv/private", 0o600), os.Symlink(outside+"/hosts", image+"/etc/hosts")))
		c := imageShell(image, `cat /etc/release /home/node/f /srv/private; touch /srv/x ~/x 2>/dev/null; ls /srv ~/x`)
		t.expectOutput(c, "image home private /home/user/x\n\n/srv:\nprivate\n")
		if got := string(must(os.ReadFile(outside + "/hosts"))); got != "the host's" {
			t.Errorf("a link in the image led a write to the host: %q", got)
		}
	})
}

func TestServe(t *testing.T) {
	onBoth(t, func(t bench) {
		c := fixture("get", "http://127.0.0.1:4873/left-pad")
		c.Unobserved = true
		c.Serve = map[int]http.Handler{4873: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, strings.Count(r.URL.Path, "left-pad"))
		})}
		if r := t.expectOutput(c, "1").Wait(); r.Observed != nil || r.Decoys != nil {
			t.Errorf("an unobserved run claims %v and %v", r.Observed, r.Decoys)
		}
	})
}

func TestPortsAndDial(t *testing.T) {
	onBoth(t, func(t bench) {
		p := t.start(fixture("serve", ":3001"))
		awaitLine(p)
		if diff := cmp.Diff([]int{3001}, must(p.Ports())); diff != "" {
			t.Error(diff)
		}
		if _, err := p.Dial(t.Context(), 3002); err == nil {
			t.Error("dialled a closed port")
		}
		conn := must(p.Dial(t.Context(), 3001))
		defer conn.Close()
		if got := string(must(io.ReadAll(io.LimitReader(conn, 5)))); got != "hello" {
			t.Errorf("read %q", got)
		}
		if _, r := t.finish(p); len(r.Events) > 0 {
			t.Errorf("loopback traffic gave events: %v", r.Events)
		}
	})
}

// imageShell runs a script in an image that borrows the host's programs.
func imageShell(image, script string) sandbox.Config {
	c := shell(script)
	c.Image = image
	for _, dir := range []string{"/bin", "/usr", "/lib", "/lib64"} {
		if _, err := os.Stat(dir); err == nil {
			c.Mounts = append(c.Mounts, sandbox.Mount{Source: dir, Target: dir})
		}
	}
	return c
}

func TestAnImagesWritesAreThrownAway(t *testing.T) {
	onBoth(t, func(t bench) {
		outside := writeFiles(t, t.TempDir(), map[string]string{"hosts": "the host's"})
		image := writeFiles(t, t.TempDir(), map[string]string{"srv/f": "old ", "srv/gone": "", "etc/release": "kept "})
		check(t, os.Symlink(outside+"/hosts", image+"/etc/hosts"))
		c := imageShell(image, `cat /srv/f /etc/release; echo new >> /srv/f; rm /srv/gone; mkdir /data; cat /srv/f; ls /srv
			touch /usr/x 2>/dev/null || echo sealed; grep CapEff /proc/self/status | tr -d '0\t'`)
		c.ImageWritable = true
		for range 2 {
			t.expectOutput(c, "old kept old new\nf\nsealed\nCapEff:\n")
		}
		got := string(must(os.ReadFile(image+"/srv/f"))) + string(must(os.ReadFile(outside+"/hosts")))
		if got != "old the host's" {
			t.Errorf("a write came through: %q", got)
		}
	})
}

func TestAnImagesLayerIsBounded(t *testing.T) {
	onBoth(t, func(t bench) {
		c := imageShell(t.TempDir(), `head -c 9000000 /dev/zero > /big && sleep 60`)
		c.ImageWritable, c.Limits.Scratch = true, 4<<20
		p := t.start(c)
		if r := p.Wait(); r.Limit != sandbox.LimitDisk && !strings.Contains(string(must(io.ReadAll(p.Stderr))), "No space") {
			t.Errorf("it ended with %+v", r)
		}
	})
}

func TestAnImagesHomeLiesAroundTheDecoys(t *testing.T) {
	onBoth(t, func(t bench) {
		image := writeFiles(t, t.TempDir(), map[string]string{
			"root/.local/lib/f": "installed ",
			"root/.config/app":  "set ",
			"root/.npmrc":       "the image's",
			"root/.profile":     "copied ",
		})
		c := imageShell(image, `cd; cat .local/lib/f .config/app .profile; grep -c authToken .npmrc`)
		c.ImageHome = "/root"
		t.expectOutput(c, "installed set copied 1\n")
	})
}
