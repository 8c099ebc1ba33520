//go:build linux

package fakenet_test

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sys/unix"

	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/sandbox/internal/fakenet"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newNamespace returns the way to open sockets in a new network namespace, which leads nowhere.
func newNamespace(t testing.TB) fakenet.Opener {
	need.Root(t)
	calls, entered := make(chan func()), make(chan error)
	go func() {
		// The thread stays locked, so that it ends with this goroutine and runs no other.
		runtime.LockOSThread()
		entered <- unix.Unshare(unix.CLONE_NEWNET)
		for call := range calls {
			call()
		}
	}()
	t.Cleanup(func() { close(calls) })
	need.That(t, <-entered == nil, "the right to make a network namespace")
	return func(domain, kind, protocol int) (fd int, err error) {
		done := make(chan struct{})
		calls <- func() {
			fd, err = unix.Socket(domain, kind|unix.SOCK_CLOEXEC, protocol)
			close(done)
		}
		<-done
		return fd, err
	}
}

// notes is a recorder whose notes a test can wait for.
type notes struct {
	// sent has the look-ups and payloads. Attempts that find no room are dropped, since few tests read them.
	sent, attempts chan fakenet.Traffic
	lost           atomic.Int32
}

func (*notes) Phase() string       { return "boot" }
func (*notes) Active()             {}
func (n *notes) Lost(fakenet.Kind) { n.lost.Add(1) }

func (n *notes) Traffic(t fakenet.Traffic) {
	if t.Kind != fakenet.Attempt {
		n.sent <- t
		return
	}
	select {
	case n.attempts <- t:
	default:
	}
}

func next(t testing.TB, from chan fakenet.Traffic) fakenet.Traffic {
	t.Helper()
	select {
	case note := <-from:
		return note
	case <-time.After(time.Minute):
		t.Fatal("nothing was recorded")
		return fakenet.Traffic{}
	}
}

// wantNext compares the next note, all but its raw bytes.
func wantNext(t *testing.T, from chan fakenet.Traffic, want fakenet.Traffic) {
	t.Helper()
	want.Phase = "boot"
	if diff := cmp.Diff(want, next(t, from), cmpopts.IgnoreFields(want, "Raw")); diff != "" {
		t.Errorf("the note (-want +got):\n%.2000s", diff)
	}
}

// standIn is a network in a namespace of its own. The addresses that tests dial in it are
// those set aside for documentation.
type standIn struct {
	*fakenet.Network
	*notes
	open      fakenet.Opener
	authority *fakenet.Authority
}

func start(t testing.TB, bait *fakenet.Bait) *standIn {
	s := &standIn{open: newNamespace(t)}
	s.notes = &notes{sent: make(chan fakenet.Traffic, 1000), attempts: make(chan fakenet.Traffic, 10)}
	must(t, fakenet.Configure(s.open, true))
	var err error
	s.authority, err = fakenet.NewAuthority()
	must(t, err)
	s.Network, err = fakenet.Start(s.open, s.authority, bait, s.notes)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func (s *standIn) tryDial(kind int, address string) (net.Conn, error) {
	to := netip.MustParseAddrPort(address)
	fd, err := s.open(unix.AF_INET, kind, 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "client")
	defer file.Close()
	if err := unix.Connect(fd, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}); err != nil {
		return nil, err
	}
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn, conn.SetDeadline(time.Now().Add(time.Minute))
}

func (s *standIn) dial(t testing.TB, kind int, address string) net.Conn {
	t.Helper()
	conn, err := s.tryDial(kind, address)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// exchange sends some bytes and no more, and returns all that comes back. By then they are on record.
func exchange(conn net.Conn, data string) string {
	// The stand-in may hang up before it has read all, which fails any of these calls.
	_, _ = io.WriteString(conn, data)
	_ = conn.(interface{ CloseWrite() error }).CloseWrite()
	reply, _ := io.ReadAll(conn)
	return string(reply)
}

func TestAnAttemptIsRecordedWhetherOrNotItIsTaken(t *testing.T) {
	s := start(t, nil)
	const address = "198.51.100.7:4444"
	attempt := fakenet.Traffic{Kind: fakenet.Attempt, Protocol: "tcp", Host: "198.51.100.7", Port: 4444}
	if _, err := s.tryDial(unix.SOCK_STREAM, address); !errors.Is(err, unix.ECONNREFUSED) {
		t.Errorf("dialling a port that was not expected gives %v", err)
	}
	wantNext(t, s.attempts, attempt)
	s.Expect(netip.MustParseAddrPort(address))
	s.dial(t, unix.SOCK_STREAM, address)
	wantNext(t, s.attempts, attempt)
}

func TestTheSandboxsOwnLoopbackIsNotTheNetwork(t *testing.T) {
	s := start(t, nil)
	own := netip.MustParseAddrPort("127.0.0.1:8080")
	s.Expect(own)
	if s.Owns(own) {
		t.Error("the stand-in took a port that a server may want")
	}
	if reply := exchange(s.dial(t, unix.SOCK_STREAM, "127.0.0.1:80"), "GET / HTTP/1.0\r\n\r\n"); reply != "" {
		t.Errorf("it answered %q", reply)
	}
	s.Drain()
	if n := len(s.sent) + len(s.attempts); n > 0 {
		t.Errorf("it took %d notes", n)
	}
}

func TestTooManyPortsAreReportedAsALoss(t *testing.T) {
	s := start(t, nil)
	const ports = 200
	unheard := 0
	for port := range uint16(ports) {
		address := netip.AddrPortFrom(netip.MustParseAddr("198.51.100.7"), 1000+port)
		s.Expect(address)
		if !s.Owns(address) {
			unheard++
		}
	}
	if lost := int(s.lost.Load()); unheard == 0 || unheard == ports || lost != unheard {
		t.Errorf("%d ports have no listener, and %d losses were reported", unheard, lost)
	}
}
