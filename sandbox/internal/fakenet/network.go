//go:build linux

// Package fakenet stands in for the network inside a sandbox. Every address leads
// to the loopback interface, where the supervisor answers and takes notes. It
// forwards nothing.
package fakenet

import (
	"errors"
	"net"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/poll"
)

const (
	maxListeners   = 128
	maxConnections = 128
)

// Kind says what a piece of traffic was.
type Kind int

// The kinds of traffic.
const (
	Lookup Kind = iota
	Attempt
	Payload
)

// Traffic is something that a sandbox sent. It is not capped or cleaned.
type Traffic struct {
	Kind           Kind
	Phase          string
	Protocol, Host string
	Port           int
	Method, Path   string
	Headers        []string
	Body           string
	// Raw is whatever else was sent with it, to be searched but not kept.
	Raw string
}

// Recorder takes the notes. It is called from many goroutines.
type Recorder interface {
	Phase() string
	Traffic(Traffic)
	// Active says that bytes are arriving.
	Active()
	// Lost says that some traffic went unrecorded.
	Lost(Kind)
}

// Network is the stand-in for one sandbox.
type Network struct {
	open      Opener
	authority *Authority
	bait      *Bait
	recorder  Recorder
	slots     chan struct{}
	handlers  sync.WaitGroup

	mu        sync.Mutex
	queues    []*poll.Queue
	listening map[netip.AddrPort]bool
	addresses map[string]netip.Addr
	names     map[netip.Addr]string
	// silent holds the connections on which the process has yet to speak.
	silent map[net.Conn]bool
}

// Start answers in a namespace that has been through [Configure] with catchAll.
func Start(open Opener, authority *Authority, bait *Bait, recorder Recorder) (*Network, error) {
	n := &Network{
		open: open, authority: authority, bait: bait, recorder: recorder, slots: make(chan struct{}, maxConnections),
		listening: map[netip.AddrPort]bool{}, addresses: map[string]netip.Addr{}, names: map[netip.Addr]string{},
		silent: map[net.Conn]bool{},
	}
	for _, all := range []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()} {
		err := errors.Join(
			n.resolve(all), n.tap(all, unix.IPPROTO_TCP), n.tap(all, unix.IPPROTO_UDP),
			n.listen(netip.AddrPortFrom(all, 80)), n.listen(netip.AddrPortFrom(all, 443)),
		)
		if err != nil && !errors.Is(err, unix.EAFNOSUPPORT) {
			n.Close()
			return nil, err
		}
	}
	return n, nil
}

// Expect listens at an address that is about to be dialled, so that what is then
// sent can be read. If it cannot, the attempt is refused but still recorded.
func (n *Network) Expect(address netip.AddrPort) {
	port := address.Port()
	if internal(address.Addr()) || port == 0 {
		return
	}
	alwaysListening := port == 80 || port == 443
	if alwaysListening || n.Owns(address) {
		return
	}
	n.mu.Lock()
	full := len(n.listening) >= maxListeners
	n.mu.Unlock()
	if full {
		n.recorder.Lost(Payload)
		return
	}
	_ = n.listen(address)
}

// Owns reports whether the listener at an address is the stand-in's.
func (n *Network) Owns(address netip.AddrPort) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.listening[address]
}

// Listeners counts the stand-in's TCP listeners.
func (n *Network) Listeners() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.listening)
}

func (n *Network) watch(fd int, next func(fd int) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.queues = append(n.queues, poll.Start(fd, next))
}

func (n *Network) snapshot() []*poll.Queue {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.queues
}

// Drain takes in every packet and connection that has arrived.
func (n *Network) Drain() {
	for _, q := range n.snapshot() {
		q.Drain()
	}
}

// Close records what is left and stops. The sandbox must be empty, so that every
// connection has an end.
func (n *Network) Close() {
	for _, q := range n.snapshot() {
		q.Close()
	}
	n.handlers.Wait()
}

// traffic starts a note about a destination, by name if it was looked up.
func (n *Network) traffic(kind Kind, protocol string, to netip.AddrPort) Traffic {
	n.mu.Lock()
	host, named := n.names[to.Addr()]
	n.mu.Unlock()
	if !named {
		host = to.Addr().String()
	}
	return Traffic{Kind: kind, Phase: n.recorder.Phase(), Protocol: protocol, Host: host, Port: int(to.Port())}
}
