package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/initproc"
)

var errNoOverlay = errors.New("this host cannot lay a layer over a folder")

func isLayered(m Mount) bool { return m.Mode == Layered }

// withoutLayers returns the mounts with each Layered one read-only.
func withoutLayers(mounts []Mount) []Mount {
	mounts = slices.Clone(mounts)
	for i, m := range mounts {
		if isLayered(m) {
			mounts[i].Mode = ReadOnly
		}
	}
	return mounts
}

// overlay lays a layer over the read-only mount at target, and sends a descriptor for the
// folder that takes the writes. That folder's tmpfs lies between the two, out of sight.
func (p *plan) overlay(target string, size int64) {
	upper, work := path.Join(target, upperDir), path.Join(target, workDir)
	// The working directory is the one way left to the folder, once the tmpfs covers it.
	p.add("enter "+target, unix.SYS_CHDIR, str(target))
	p.mount("tmpfs", target, 0, fmt.Sprintf("mode=755,size=%d,nr_inodes=%d", size, size/4096+1024))
	for _, dir := range []string{upper, work} {
		p.add("create "+dir, unix.SYS_MKDIRAT, num(unix.AT_FDCWD), str(dir), num(0o755))
	}
	p.add("open "+upper, unix.SYS_OPENAT, num(unix.AT_FDCWD), str(upper), num(unix.O_PATH|unix.O_CLOEXEC))
	p.sendLast()
	p.mount("overlay", target, unix.MS_NOSUID|unix.MS_NODEV,
		fmt.Sprintf("lowerdir=.,upperdir=%s,workdir=%s,userxattr", upper, work))
	p.add("leave "+target, unix.SYS_CHDIR, str("/"))
}

// addOverlays makes the Layered mounts writable, and keeps each one's layer.
func (p *Process) addOverlays() error {
	for _, m := range p.config.Mounts {
		if !isLayered(m) {
			continue
		}
		var steps plan
		steps.overlay(m.Target, p.config.Limits.Scratch)
		fds, err := p.container.do(&steps)
		if err != nil {
			return fmt.Errorf("%w: %w", errNoOverlay, err)
		}
		p.kept[m.Target] = os.NewFile(uintptr(fds[0]), m.Target)
	}
	return nil
}

// inheritWrites gives a Layered mount the files that the earlier process wrote to it.
func (p *Process) inheritWrites(target string) error {
	merged, err := p.container.access().open(target)
	if err != nil {
		return err
	}
	defer merged.Close()
	// Files that defy copying are the package's doing, and must not let it avoid a second launch.
	_ = p.config.HomeFrom.Export(target, hostPath(merged))
	return nil
}

// mountThread runs functions on a thread with a root and a working directory of its own, as
// only such a thread may enter another mount namespace. It can never again serve other goroutines.
var mountThread = sync.OnceValue(func() chan<- func() {
	jobs := make(chan func())
	go func() {
		runtime.LockOSThread()
		for job := range jobs {
			job()
		}
	}()
	return jobs
})

// do carries out a plan in the task's mount namespace.
func (t *task) do(p *plan) (fds []int, err error) {
	done := make(chan struct{})
	mountThread() <- func() {
		defer close(done)
		err = inMountNamespace(t.pid, func() error {
			return t.owner.creating(func() (err error) {
				fds, err = p.outcome(initproc.Perform(p.calls))
				return err
			})
		})
	}
	<-done
	return fds, err
}

func inMountNamespace(pid int, f func() error) error {
	own, err := os.Open("/proc/thread-self/ns/mnt")
	if err != nil {
		return err
	}
	defer own.Close()
	theirs, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", pid))
	if err != nil {
		return err
	}
	defer theirs.Close()
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	if err := unix.Setns(int(theirs.Fd()), unix.CLONE_NEWNS); err != nil {
		return err
	}
	err = f()
	return errors.Join(err, unix.Setns(int(own.Fd()), unix.CLONE_NEWNS))
}
