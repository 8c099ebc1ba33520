package sandbox

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/cgroup"
)

const (
	runPrefix     = "mcpsonde-run-"
	resourcesFile = "ledger.json"
)

// runDir is one sandbox's folder in the state folder. Its supervisor holds a
// lock on it, which the kernel drops however the supervisor ends.
type runDir struct {
	id, path string
	lock     *os.File
}

// externalResources names what a sandbox has outside its folder. It is written before
// those things are made, so that they can be found after a crash.
type externalResources struct {
	Cgroup     *cgroup.Group `json:"cgroup,omitempty"`
	Containerd string        `json:"containerd,omitempty"`
}

func lockDir(path string, how int) (*os.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), how); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func newRunDir(stateDir string) (*runDir, error) {
	// The shared lock keeps reapers away until the new folder has its own.
	state, err := lockDir(stateDir, unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	defer state.Close()
	d := &runDir{id: runPrefix + strings.ToLower(rand.Text()[:16])}
	d.path = filepath.Join(stateDir, d.id)
	if err := os.Mkdir(d.path, 0o700); err != nil {
		return nil, err
	}
	d.lock, err = lockDir(d.path, unix.LOCK_EX)
	return d, err
}

func (d *runDir) record(l externalResources) error {
	text, err := json.Marshal(l)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(d.path, resourcesFile), text, 0o600)
}

// release gives the folder up. If the sandbox could not be destroyed, the
// folder stays for a later reaper.
func (d *runDir) release(destroyErr error) error {
	defer d.lock.Close()
	if destroyErr != nil {
		return destroyErr
	}
	return os.RemoveAll(d.path)
}

// reap removes the sandboxes of dead supervisors. One that cannot be removed
// now, say because its containerd is down, is tried again next time.
func reap(ctx context.Context, stateDir string) error {
	dirs, err := claimAbandoned(stateDir)
	for _, d := range dirs {
		_ = d.release(d.destroyLeftovers(ctx))
	}
	return err
}

func claimAbandoned(stateDir string) (dirs []*runDir, err error) {
	state, err := lockDir(stateDir, unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer state.Close()
	names, err := state.Readdirnames(0)
	for _, name := range names {
		if !strings.HasPrefix(name, runPrefix) {
			continue
		}
		path := filepath.Join(stateDir, name)
		if lock, err := lockDir(path, unix.LOCK_EX|unix.LOCK_NB); err == nil {
			dirs = append(dirs, &runDir{id: name, path: path, lock: lock})
		}
	}
	return dirs, err
}

func (d *runDir) destroyLeftovers(ctx context.Context) (err error) {
	// A missing or torn file means that nothing else had been made yet.
	var l externalResources
	text, _ := os.ReadFile(filepath.Join(d.path, resourcesFile))
	_ = json.Unmarshal(text, &l)
	if l.Cgroup != nil {
		err = l.Cgroup.Remove()
	}
	if l.Containerd != "" {
		err = errors.Join(err, reapContainer(ctx, l.Containerd, d.id))
	}
	return err
}
