package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
)

func TestRootKeepsItsSettingsAsTheFoldersOwner(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root changes user")
	}
	// The test's own temporary folders are closed to other users.
	home, err := os.MkdirTemp("/tmp", "mcpsonde-owner-")
	must(t, err)
	defer os.RemoveAll(home)
	binary, data := filepath.Join(home, "mcpsonde"), filepath.Join(home, "data")
	settings := filepath.Join(home, ".config", "mcpsonde")
	must(t, os.Chmod(home, 0o755))
	must(t, exec.Command("install", "-m", "755", program.Binary(t), binary).Run())
	must(t, exec.Command("install", "-d", "-o", "65534", "-g", "65534", data).Run())
	must(t, os.MkdirAll(settings, 0o755))
	must(t, os.WriteFile(filepath.Join(settings, "config.yaml"), []byte("limits: {message_bytes: 200}"), 0o644))

	probe := exec.Command(
		binary,
		"probe",
		remote.Start(t, remote.Honest).URL,
		"--offline",
		"--data-dir",
		data,
		"--save",
		filepath.Join(home, "saved.json"),
	)
	probe.Env = []string{"HOME=" + home}
	out, _ := probe.CombinedOutput() // it fails, since the file cannot be saved
	for _, want := range []string{"limit_exceeded", "root acts as the owner of " + data} {
		if !strings.Contains(string(out), want) {
			t.Errorf("%q is not in:\n%s", want, out)
		}
	}
}
