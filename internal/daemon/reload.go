package daemon

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// reloadTimeout is below the 90 s after which systemd gives up on a reload.
const reloadTimeout = 80 * time.Second

// reloadedReply is what a daemon says if the new settings are in force. Anything else is why not.
const reloadedReply = "reloaded"

// outcomeSocket is where whoever asked a daemon to reload waits to hear how it went.
func outcomeSocket(dataDir string, pid int) string {
	return filepath.Join(dataDir, fmt.Sprint("reload-", pid))
}

// Reload sends SIGHUP to a daemon, and returns why it kept its old settings, if it
// did. Only the daemon can tell, since systemd shows its credentials to it alone.
func Reload(dataDir string, pid int) error {
	path := outcomeSocket(dataDir, pid)
	_ = os.Remove(path) // one that was killed may have left it
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := listener.SetDeadline(time.Now().Add(reloadTimeout)); err != nil {
		return err
	}
	if err := syscall.Kill(pid, syscall.SIGHUP); err != nil {
		return fmt.Errorf("signalling process %d: %w", pid, err)
	}
	conn, err := listener.Accept()
	if err != nil {
		return errors.New("the daemon has not reloaded yet; if it is waiting for its database, it will when that answers")
	}
	defer conn.Close()
	reply, err := io.ReadAll(conn)
	if err == nil && string(reply) != reloadedReply {
		return fmt.Errorf("not reloaded: %s", reply)
	}
	return err
}

// reportReload answers [Reload]. After a plain SIGHUP nobody is listening.
func (d *daemon) reportReload(failure error) {
	conn, err := net.Dial("unix", outcomeSocket(d.Config.DataDir, os.Getpid()))
	if err != nil {
		return
	}
	defer conn.Close()
	reply := reloadedReply
	if failure != nil {
		reply = failure.Error()
	}
	_, _ = io.WriteString(conn, reply) // the log has it too
}
