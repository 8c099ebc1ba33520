package program

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/netip"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Daemon is a running serve or worker.
type Daemon struct {
	t   testing.TB
	cmd *exec.Cmd
	// URL has no trailing slash, and is empty for a worker.
	URL    string
	exited chan struct{}

	mu  sync.Mutex
	log bytes.Buffer
}

// Serve starts the daemon on a free port and waits until it is ready.
func (h *Host) Serve(args ...string) *Daemon {
	h.t.Helper()
	return h.Start(append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
}

// Start is [Host.Launch], and waits until it is ready.
func (h *Host) Start(args ...string) *Daemon {
	h.t.Helper()
	d := h.Launch(args...)
	d.AwaitLog("msg=ready")
	d.FindURL()
	return d
}

// Launch starts serve or worker. It is stopped with the test, whose failure shows its log.
func (h *Host) Launch(args ...string) *Daemon {
	h.t.Helper()
	d := &Daemon{t: h.t, cmd: h.Command(args...), exited: make(chan struct{})}
	d.cmd.Stderr = d
	if err := d.cmd.Start(); err != nil {
		h.t.Fatal(err)
	}
	go func() {
		_ = d.cmd.Wait() // Stop looks at the status
		close(d.exited)
	}()
	h.t.Cleanup(func() {
		d.Stop()
		if h.t.Failed() {
			log := d.Log()
			h.t.Logf("the log of %s ends:\n%s", args[0], log[max(len(log)-3000, 0):])
		}
	})
	return d
}

// FindURL sets URL from what it has logged.
func (d *Daemon) FindURL() {
	if m := regexp.MustCompile(`url="(.*?)"`).FindStringSubmatch(d.Log()); m != nil {
		d.URL = m[1]
	}
}

func (d *Daemon) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.log.Write(p)
}

// Log returns all that it has logged.
func (d *Daemon) Log() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.log.String()
}

// AwaitLog waits until it has logged a text.
func (d *Daemon) AwaitLog(text string) {
	d.t.Helper()
	Eventually(d.t, "the daemon logs "+text, func() bool {
		select {
		case <-d.exited:
			d.t.Fatalf("the daemon ended:\n%s", d.Log())
		default:
		}
		return strings.Contains(d.Log(), text)
	})
}

// PID returns its process id.
func (d *Daemon) PID() int { return d.cmd.Process.Pid }

// Signal sends it a signal, if it is still running.
func (d *Daemon) Signal(s syscall.Signal) { _ = d.cmd.Process.Signal(s) }

// Kill ends it as kill -9 does.
func (d *Daemon) Kill() {
	d.Signal(syscall.SIGKILL)
	<-d.exited
	d.holdPort()
}

// Stop ends it as systemd does, and returns its exit status.
func (d *Daemon) Stop() int {
	d.Signal(syscall.SIGTERM)
	<-d.exited
	d.holdPort()
	return d.cmd.ProcessState.ExitCode()
}

// holdPort binds the ended daemon's port, without listening, until the test ends. A client that
// still dials it is then refused, and does not reach a server that a parallel test was given it for.
func (d *Daemon) holdPort() {
	address, err := netip.ParseAddrPort(strings.TrimPrefix(d.URL, "http://"))
	if err != nil || !address.Addr().Is4() {
		return // a worker has no port
	}
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		d.t.Fatal(err)
	}
	syscall.CloseOnExec(fd)
	d.t.Cleanup(func() { _ = syscall.Close(fd) })
	// The daemon's closed connections linger on the port. If binding fails even so, it is no worse off.
	_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	_ = syscall.Bind(fd, &syscall.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())})
}

// Do sends a request with the token. Each header, as "Name: value", is set
// after that. The status is 0 if nothing answered.
func (d *Daemon) Do(method, path, body string, headers ...string) (status int, reply string) {
	request, err := http.NewRequest(method, d.URL+path, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	request.Header.Set("Authorization", "Bearer "+Token)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(text)
}

// Call sends an API request that must get the given status, and decodes the reply.
func Call[T any](d *Daemon, status int, method, path, body string) (decoded T) {
	d.t.Helper()
	got, reply := d.Do(method, "/api/v1"+path, body)
	if err := json.Unmarshal([]byte(reply), &decoded); got != status || err != nil {
		d.t.Fatalf("%s %s: status %d, want %d (%v)\n%s", method, path, got, status, err, reply)
	}
	return decoded
}

// Get is [Call] for a read that must succeed.
func Get[T any](d *Daemon, path string) T {
	d.t.Helper()
	return Call[T](d, http.StatusOK, http.MethodGet, path, "")
}
