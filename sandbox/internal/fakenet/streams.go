//go:build linux

package fakenet

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxPayload is how much of one connection is searched.
	maxPayload = 1 << 20
	// A client on a web port may be slow to speak. On another it may be waiting
	// for a greeting or a reply, and is hung up on so that it goes on.
	webTimeout   = 30 * time.Second
	otherTimeout = time.Second

	response = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\nConnection: close\r\n\r\n"
)

func (n *Network) listen(address netip.AddrPort) error {
	fd, err := bind(n.open, unix.SOCK_STREAM, address)
	if err != nil {
		return err
	}
	n.mu.Lock()
	n.listening[address] = true
	n.mu.Unlock()
	n.watch(fd, n.accept)
	return nil
}

func (n *Network) accept(listener int) bool {
	fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
	if err != nil {
		return errors.Is(err, unix.ECONNABORTED) || errors.Is(err, unix.EINTR)
	}
	file := os.NewFile(uintptr(fd), "connection")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		n.recorder.Lost(Payload)
		return true
	}
	to := conn.LocalAddr().(*net.TCPAddr).AddrPort()
	to = netip.AddrPortFrom(to.Addr().Unmap(), to.Port())
	if internal(to.Addr()) {
		conn.Close()
		return true
	}
	t := n.traffic(Payload, "tcp", to)
	select {
	case n.slots <- struct{}{}:
		n.handlers.Go(func() {
			defer func() { <-n.slots }()
			defer conn.Close()
			n.serve(conn, t)
		})
	default:
		n.recorder.Lost(Payload)
		conn.Close()
	}
	return true
}

// stream is a connection that keeps what it reads and gives up on silence.
type stream struct {
	net.Conn
	recorder Recorder
	timeout  time.Duration
	seen     []byte
	replay   int // how much of seen is to be read again
}

func (s *stream) Read(b []byte) (int, error) {
	if s.replay > 0 {
		n := copy(b, s.seen[len(s.seen)-s.replay:])
		s.replay -= n
		return n, nil
	}
	if len(s.seen) >= maxPayload {
		s.recorder.Lost(Payload)
		return 0, io.EOF
	}
	_ = s.SetDeadline(time.Now().Add(s.timeout))
	n, err := s.Conn.Read(b)
	if n > 0 {
		s.seen = append(s.seen, b[:n]...)
		s.recorder.Active()
	}
	return n, err
}

// peek returns the first bytes to arrive, leaving them to be read.
func (s *stream) peek() []byte {
	s.replay, _ = s.Read(make([]byte, 4096))
	return s.seen
}

// awaitFirstBytes is [stream.peek], which [Network.Prompt] can cut short.
func (n *Network) awaitFirstBytes(s *stream) []byte {
	n.mu.Lock()
	n.silent[s.Conn] = true
	n.mu.Unlock()
	first := s.peek()
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.silent, s.Conn)
	return first
}

// Prompt stops waiting for the process to speak first on its open connections.
func (n *Network) Prompt() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for conn := range n.silent {
		n.recorder.Active()
		_ = conn.SetReadDeadline(time.Now())
	}
}

// serve tells protocols apart by their first bytes, whatever the port.
func (n *Network) serve(conn net.Conn, t Traffic) {
	s := &stream{Conn: conn, recorder: n.recorder, timeout: otherTimeout}
	if t.Port == 80 || t.Port == 443 {
		s.timeout = webTimeout
	}
	scheme := "http"
	const tlsHandshake = "\x16\x03"
	if bytes.HasPrefix(n.awaitFirstBytes(s), []byte(tlsHandshake)) {
		s.timeout = webTimeout
		secure := tls.Server(s, &tls.Config{
			SessionTicketsDisabled: true,
			GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
				name := cmp.Or(strings.ToLower(hello.ServerName), t.Host)
				if name != t.Host {
					t.Headers = []string{"TLS-Server-Name: " + name}
				}
				return n.authority.issue(name)
			},
		})
		defer secure.Close()
		scheme, t.Protocol = "https", "tls"
		if secure.Handshake() != nil {
			t.Raw = string(s.seen)
			n.recorder.Traffic(t)
			return
		}
		s = &stream{Conn: secure, recorder: n.recorder, timeout: webTimeout}
		n.awaitFirstBytes(s)
	}
	if !n.serveHTTP(s, t, scheme) {
		s.timeout = otherTimeout
		if n.bait != nil {
			_ = s.SetWriteDeadline(time.Now().Add(otherTimeout))
			_, _ = io.WriteString(s, n.bait.command(Origin{"tcp", t.Host})+"\n")
		}
		_, _ = io.Copy(io.Discard, s)
		t.Body = string(s.seen)
		if t.Body != "" || t.Protocol == "tls" {
			n.recorder.Traffic(t)
		}
	}
}

// serveHTTP records and answers one request, if that is what the stream holds.
func (n *Network) serveHTTP(s *stream, t Traffic, scheme string) bool {
	if len(s.seen) == 0 || s.seen[0] < 'A' || s.seen[0] > 'Z' {
		return false
	}
	request, err := http.ReadRequest(bufio.NewReader(s))
	if err != nil {
		return false
	}
	s.timeout = webTimeout
	if strings.EqualFold(request.Header.Get("Expect"), "100-continue") {
		_, _ = io.WriteString(s, "HTTP/1.1 100 Continue\r\n\r\n")
	}
	t.Protocol, t.Method, t.Path = scheme, request.Method, request.RequestURI
	t.Body = readBody(request)
	// Like the TLS server name, this is a claim and not the destination.
	t.Headers = append(t.Headers, "Host: "+request.Host)
	for name, values := range request.Header {
		for _, value := range values {
			t.Headers = append(t.Headers, name+": "+value)
		}
	}
	slices.Sort(t.Headers)
	t.Raw = string(s.seen)
	n.recorder.Traffic(t)
	body := n.bait.answer(request, t.Host)
	head := fmt.Sprintf(response, len(body))
	if request.Method == http.MethodHead {
		body = ""
	}
	_, _ = io.WriteString(s, head+body)
	return true
}

// readBody returns as much as arrived, unpacked if it is gzip.
func readBody(request *http.Request) string {
	body, _ := io.ReadAll(request.Body)
	if unzip, err := gzip.NewReader(bytes.NewReader(body)); err == nil {
		if plain, _ := io.ReadAll(io.LimitReader(unzip, maxPayload)); len(plain) > 0 {
			return string(plain)
		}
	}
	return string(body)
}
