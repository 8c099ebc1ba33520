//go:build linux

// Package clock moves time for Node, Python and the sleep command. A time namespace
// leaves the date alone, and the vDSO hides it from seccomp, so this takes hooks in
// the runtimes. A program that is compiled, or that drops the variables, keeps real time.
package clock

import (
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Dir is where a sandbox must see the folder that [Write] fills.
const Dir = "/opt/.runtime"

//go:embed files
var files embed.FS

// Write makes a folder with the hooks, for a clock that starts some time ahead.
func Write(dir string, ahead time.Duration) error {
	hooks, _ := fs.Sub(files, "files") // it is embedded
	err := errors.Join(
		os.CopyFS(dir, hooks),
		os.WriteFile(filepath.Join(dir, "ahead"), []byte(strconv.Itoa(int(ahead.Seconds()))), 0o644),
		os.WriteFile(filepath.Join(dir, "skips"), nil, 0o644),
		unix.Mkfifo(filepath.Join(dir, "alarm"), 0o644),
	)
	if err != nil {
		return err
	}
	// The sandbox's user must be able to read them, whatever the umask.
	return filepath.WalkDir(dir, func(name string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chmod(name, 0o755))
	})
}

// Variable is one that loads a hook. Its Value goes before any that it has already.
type Variable struct{ Name, Value, Separator string }

// Variables returns those that load the hooks.
func Variables() []Variable {
	return []Variable{
		{"NODE_OPTIONS", "--require " + Dir + "/clock.cjs", " "},
		{"PYTHONPATH", Dir, ":"},
		// Python imports a warning's module before it runs .pth files, and sitecustomize only after.
		{"PYTHONWARNINGS", "ignore::runtime_clock.Loaded", ","},
		{"PATH", Dir + "/bin", ":"},
	}
}

// Skip moves the clock on by a month, which ends every wait that is shorter.
func Skip(dir string) error {
	// The hooks watch the file's size.
	skips, err := os.OpenFile(filepath.Join(dir, "skips"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = skips.WriteString(".")
	// Opening the pipe wakes each sleep command. It fails if there is none.
	if alarm, none := os.OpenFile(filepath.Join(dir, "alarm"), os.O_WRONLY|unix.O_NONBLOCK, 0); none == nil {
		alarm.Close()
	}
	return errors.Join(err, skips.Close())
}
