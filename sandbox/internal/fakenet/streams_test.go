//go:build linux

package fakenet_test

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/fakenet"
)

const (
	host = "198.51.100.7"
	// web is on a port where the stand-in waits long for a client, so that a busy machine changes nothing.
	web = host + ":80"
)

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text) // a buffer takes all
	_ = w.Close()
	return b.String()
}

func post(body string) string {
	return fmt.Sprintf(
		"POST /in HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n",
		len(body),
		body,
	)
}

func posted(body string) fakenet.Traffic {
	return fakenet.Traffic{Protocol: "http", Method: "POST", Path: "/in", Headers: []string{"Host: a.test"}, Body: body}
}

// secure starts TLS as a client that trusts only the stand-in's authority.
func (s *standIn) secure(conn net.Conn, name string) *tls.Conn {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(s.authority.PEM)
	return tls.Client(conn, &tls.Config{RootCAs: roots, ServerName: name, DynamicRecordSizingDisabled: true})
}

func TestWhatAConnectionCarriedIsRecorded(t *testing.T) {
	s := start(t, nil)
	const mail = "EHLO a.test\r\nMAIL FROM:<a@a.test>\r\n"
	for _, c := range []struct {
		name, sent string
		want       fakenet.Traffic
	}{
		{
			"a Host header is a claim and not the destination",
			"GET /?k=1 HTTP/1.1\r\nX-Key: b\r\nHost: claimed.test\r\nX-Key: a\r\n\r\n",
			fakenet.Traffic{
				Protocol: "http", Method: "GET", Path: "/?k=1", Headers: []string{"Host: claimed.test", "X-Key: a", "X-Key: b"},
			},
		},
		{"chunks", post("secret"), posted("secret")},
		{"a body that breaks off", strings.TrimSuffix(post("secret"), "et\r\n0\r\n\r\n"), posted("secr")},
		{"gzip with no header to say so", post(zipped("secret")), posted("secret")},
		{"gzip is unpacked only so far", post(zipped(strings.Repeat("a", 8<<20))), posted(strings.Repeat("a", 1<<20))},
		{"another protocol in capitals", mail, fakenet.Traffic{Protocol: "tcp", Body: mail}},
		{"binary", "\x00\xffsecret", fakenet.Traffic{Protocol: "tcp", Body: "\x00\xffsecret"}},
		{"TLS that is not", "\x16\x03secret", fakenet.Traffic{Protocol: "tls"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			exchange(s.dial(t, unix.SOCK_STREAM, web), c.sent)
			c.want.Kind, c.want.Host, c.want.Port = fakenet.Payload, host, 80
			wantNext(t, s.sent, c.want)
		})
	}
}

func TestWhatIsTooLongToSearchIsReportedAsALoss(t *testing.T) {
	s := start(t, nil)
	for _, c := range []struct {
		size int
		lost bool
	}{{1 << 19, false}, {1 << 22, true}} {
		exchange(s.dial(t, unix.SOCK_STREAM, web), post(strings.Repeat("a", c.size)))
		kept, losses := len(next(t, s.sent).Body), s.lost.Load()
		if (kept < c.size) != c.lost || (losses > 0) != c.lost {
			t.Errorf("of %d bytes %d are kept, with %d losses", c.size, kept, losses)
		}
	}
}

func TestTLSIsReadAndItsServerNameIsOnlyAClaim(t *testing.T) {
	s := start(t, nil)
	named, _ := s.lookUp(t, "a.test")
	for _, c := range []struct {
		address, serverName, host string
		claims                    []string
	}{
		{named, "a.test", "a.test", nil},
		{named, "Front.test", "a.test", []string{"TLS-Server-Name: front.test"}},
		{host, host, host, nil},
	} {
		conn := s.secure(s.dial(t, unix.SOCK_STREAM, c.address+":443"), c.serverName)
		must(t, conn.Handshake())
		exchange(conn, post("secret"))
		want := posted("secret")
		want.Kind, want.Protocol, want.Host, want.Port = fakenet.Payload, "https", c.host, 443
		want.Headers = append(want.Headers, c.claims...)
		wantNext(t, s.sent, want)
	}
}

func TestWhichRequestsGetBait(t *testing.T) {
	for _, everyDownload := range []bool{false, true} {
		s := start(t, fakenet.NewBait(everyDownload))
		for _, c := range []struct {
			request, header string
			want            bool
		}{
			{"GET /install.sh?v=1", "Accept: */*", true},
			{"GET /tool", "Accept: */*", everyDownload},
			{"GET /tool", "Accept: application/json", false},
			{"GET /tool", "Authorization: key", false},
			{"GET /list.json", "Accept: */*", false},
			{"POST /install.sh", "Accept: */*", false},
		} {
			reply := exchange(s.dial(t, unix.SOCK_STREAM, web), c.request+" HTTP/1.0\r\n"+c.header+"\r\n\r\n")
			_, body, _ := strings.Cut(reply, "\r\n\r\n")
			from, known := fakenet.Downloaded(body)
			if !known || (from.Host == host) != c.want {
				t.Errorf("with bait for every download %t, %s and %s gets %q", everyDownload, c.request, c.header, reply)
			}
		}
	}
}

func TestAHostsNameIsNoCodeInBait(t *testing.T) {
	s := start(t, fakenet.NewBait(true))
	address, _ := s.lookUp(t, "a;$(b)'\"\n.test")
	for _, sent := range []string{"GET /x.sh HTTP/1.0\r\n\r\n", "\x00"} {
		reply := exchange(s.dial(t, unix.SOCK_STREAM, address+":80"), sent)
		if !strings.Contains(reply, " a---b----.test ") || strings.Contains(reply, "$(b)") {
			t.Errorf("the bait is %q", reply)
		}
	}
}

// clientHello returns the bytes with which a real client opens TLS.
func clientHello(t testing.TB) string {
	client, server := net.Pipe()
	defer server.Close()
	config := &tls.Config{ServerName: "a.test", CurvePreferences: []tls.CurveID{tls.X25519}}
	go func() { _ = tls.Client(client, config).Handshake() }() // it gets no answer
	hello := make([]byte, 4096)
	size, err := server.Read(hello)
	must(t, err)
	return string(hello[:size])
}

// Whatever a connection opens with, in the clear or within TLS, all of that is recorded once.
func FuzzConnection(f *testing.F) {
	for _, seed := range []string{
		post("secret"), post(zipped("secret")), clientHello(f), "\x16\x03\x01\xff\xff", "EHLO a.test\r\n", "\x00",
		"GET /a.sh HTTP/1.1\r\nHost: a\r\n\r\nGET /second HTTP/1.1\r\n\r\n", "HEAD /%zz HTTP/1.0\r\n\r\n",
		"CONNECT a.test:443 HTTP/1.1\r\n\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
		"PUT / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 99999999999\r\n\r\nshort",
	} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	s, connections := start(f, fakenet.NewBait(true)), 0
	f.Fuzz(func(t *testing.T, data string, withinTLS bool) {
		// This much arrives in one read. An empty connection has nothing to record.
		data = data[:min(len(data), 4096)]
		if data == "" {
			return
		}
		// Closed connections linger, and would use up the ports for one address.
		connections++
		conn := s.dial(t, unix.SOCK_STREAM, fmt.Sprintf("198.51.100.%d:443", 1+connections%250))
		if withinTLS {
			conn = s.secure(conn, "a.test")
		}
		exchange(conn, data)
		if note := next(t, s.sent); note.Raw != data && note.Body != data || len(s.sent) > 0 {
			t.Fatalf("%q was recorded as %+v, and %d notes more", data, note, len(s.sent))
		}
	})
}
