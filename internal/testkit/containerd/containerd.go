// Package containerd runs a containerd that shares no state with the host's, for tests.
package containerd

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// Start returns the daemon's address and a function that stops it. It needs
// root. MCPSONDE_TEST_CONTAINERD names a running daemon to use instead.
func Start() (address string, stop func(), err error) {
	if address := os.Getenv("MCPSONDE_TEST_CONTAINERD"); address != "" {
		return address, func() {}, nil
	}
	program, err := exec.LookPath("containerd")
	if err != nil {
		return "", nil, err
	}
	dir, err := os.MkdirTemp("", "containerd")
	if err != nil {
		return "", nil, err
	}
	address, config := filepath.Join(dir, "sock"), filepath.Join(dir, "config.toml")
	settings := "version = 2\ndisabled_plugins = [\"io.containerd.grpc.v1.cri\", \"io.containerd.internal.v1.opt\"]\n"
	// Under a stricter umask, its folders are closed to user namespaces.
	daemon := exec.Command("sh", "-c", `umask 022; exec "$0" "$@"`,
		program, "--config", config, "--address", address, "--root", dir+"/root", "--state", dir+"/state")
	err = errors.Join(os.Chmod(dir, 0o711), os.WriteFile(config, []byte(settings), 0o600), daemon.Start())
	if err != nil {
		return "", nil, errors.Join(err, os.RemoveAll(dir))
	}
	stop = func() {
		_ = daemon.Process.Signal(syscall.SIGTERM)
		_ = daemon.Wait()
		os.RemoveAll(dir)
	}
	for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("unix", address); err == nil {
			return address, stop, conn.Close()
		}
	}
	stop()
	return "", nil, errors.New("containerd did not start")
}
