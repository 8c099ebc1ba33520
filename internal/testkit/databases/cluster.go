package databases

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
)

// Cluster is a private PostgreSQL server that listens on a Unix socket only.
type Cluster struct{ bin, dir string }

// PostgreSQL refuses to run as root.
const nobody = 65534

// NewCluster starts a server for one test to stop and start as it likes.
func NewCluster(t testing.TB) *Cluster {
	c := newCluster(t)
	t.Cleanup(c.remove)
	return c
}

func newCluster(t testing.TB) *Cluster {
	t.Helper()
	initdb := "initdb"
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(debian) > 0 {
		initdb = debian[len(debian)-1]
	}
	c := &Cluster{bin: filepath.Dir(need.Program(t, initdb))}
	var err error
	// Directly under /tmp, because a socket's path must be short.
	if c.dir, err = os.MkdirTemp("/tmp", "mcpsonde-pg-"); err != nil {
		t.Fatal(err)
	}
	if os.Geteuid() == 0 {
		if err := os.Chown(c.dir, nobody, nobody); err != nil {
			t.Fatal(err)
		}
	}
	err = c.run("initdb", "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8", "--locale=C")
	if err != nil {
		t.Fatal(err)
	}
	c.Start(t)
	return c
}

func (c *Cluster) run(program string, args ...string) error {
	cmd := exec.Command(filepath.Join(c.bin, program), append(args, "--pgdata="+filepath.Join(c.dir, "data"))...)
	cmd.Dir = c.dir
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return nil
}

// URL returns the address of one of the server's databases.
func (c *Cluster) URL(database string) string {
	return "postgres://test@/" + database + "?host=" + c.dir
}

// Start starts the server and waits until it answers.
func (c *Cluster) Start(t testing.TB) {
	t.Helper()
	options := "-c listen_addresses= -c fsync=off -k " + c.dir
	if err := c.run("pg_ctl", "start", "--wait", "--log="+filepath.Join(c.dir, "log"), "--options="+options); err != nil {
		t.Fatal(err)
	}
}

// RequirePasswords restarts the server so that it trusts nobody.
func (c *Cluster) RequirePasswords(t testing.TB) {
	t.Helper()
	c.Crash(t)
	rules := filepath.Join(c.dir, "data", "pg_hba.conf")
	if err := os.WriteFile(rules, []byte("local all all scram-sha-256\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	c.Start(t)
}

// Crash stops the server with no chance to tidy up.
func (c *Cluster) Crash(t testing.TB) {
	t.Helper()
	if err := c.run("pg_ctl", "stop", "--mode=immediate"); err != nil {
		t.Fatal(err)
	}
}

func (c *Cluster) remove() {
	_ = c.run("pg_ctl", "stop", "--mode=immediate") // it may be stopped already
	_ = os.RemoveAll(c.dir)
}
