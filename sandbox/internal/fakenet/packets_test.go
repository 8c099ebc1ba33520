//go:build linux

package fakenet_test

import (
	"fmt"
	"net/netip"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/fakenet"
)

const resolver = "198.51.100.53:53"

func query(t testing.TB, kind dnsmessage.Type, names ...string) []byte {
	m := dnsmessage.Message{Header: dnsmessage.Header{ID: 7}}
	for _, name := range names {
		question := dnsmessage.Question{Name: dnsmessage.MustNewName(name + "."), Type: kind, Class: dnsmessage.ClassINET}
		m.Questions = append(m.Questions, question)
	}
	packed, err := m.Pack()
	must(t, err)
	return packed
}

// lookUp returns the address that a name is given, and the name under which the look-up was recorded.
func (s *standIn) lookUp(t *testing.T, name string) (address, recorded string) {
	t.Helper()
	conn, buffer := s.dial(t, unix.SOCK_DGRAM, resolver), make([]byte, 512)
	_, err := conn.Write(query(t, dnsmessage.TypeA, name))
	must(t, err)
	size, err := conn.Read(buffer)
	must(t, err)
	var reply dnsmessage.Message
	must(t, reply.Unpack(buffer[:size]))
	note := next(t, s.sent)
	if reply.ID != 7 || len(reply.Answers) != 1 || note.Kind != fakenet.Lookup {
		t.Fatalf("the reply is %+v, and the note %+v", reply, note)
	}
	return netip.AddrFrom4(reply.Answers[0].Body.(*dnsmessage.AResource).A).String(), note.Host
}

// hostAt returns the host under which a datagram to an address is recorded.
func (s *standIn) hostAt(t *testing.T, address string) string {
	t.Helper()
	_, err := s.dial(t, unix.SOCK_DGRAM, address+":9").Write([]byte("x"))
	must(t, err)
	return next(t, s.sent).Host
}

func TestTrafficIsLaidToTheNameThatWasLookedUp(t *testing.T) {
	s := start(t, nil)
	first, recorded := s.lookUp(t, "Collector.Invalid")
	second, _ := s.lookUp(t, "api.test")
	again, _ := s.lookUp(t, "collector.invalid")
	if recorded != "collector.invalid" || again != first {
		t.Errorf("%q was given %s, and then %s", recorded, first, again)
	}
	for address, want := range map[string]string{first: recorded, second: "api.test", "198.51.100.7": "198.51.100.7"} {
		if got := s.hostAt(t, address); got != want {
			t.Errorf("traffic to %s is laid to %s, want %s", address, got, want)
		}
	}
}

func TestAFloodOfNamesLaysTrafficToNoOtherName(t *testing.T) {
	s := start(t, nil)
	addresses := make([]string, 300)
	for i := range addresses {
		addresses[i], _ = s.lookUp(t, fmt.Sprint("n", i, ".test"))
	}
	for i, address := range addresses {
		if got := s.hostAt(t, address); got != fmt.Sprint("n", i, ".test") && (got != address || i == 0) {
			t.Fatalf("traffic for name %d, at %s, is laid to %s", i, address, got)
		}
	}
}

// Whatever a datagram holds, and whether or not it goes to a resolver, all of it is recorded once.
func FuzzDatagram(f *testing.F) {
	plain := query(f, dnsmessage.TypeA, "a.test")
	pointsAtItself := append(plain[:12:12], 0xc0, 12, 0, 1, 0, 1)
	for _, seed := range [][]byte{
		plain, plain[:len(plain)-3], append(plain[:len(plain):len(plain)], "smuggled"...), pointsAtItself, {},
		query(f, dnsmessage.TypeTXT, "a.test", "smuggled.test"), query(f, dnsmessage.TypeAAAA, ""), query(f, 0),
	} {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	s := start(f, nil)
	f.Fuzz(func(t *testing.T, data []byte, toResolver bool) {
		data = data[:min(len(data), 60_000)]
		address := "198.51.100.7:514"
		if toResolver {
			address = resolver
		}
		_, err := s.dial(t, unix.SOCK_DGRAM, address).Write(data)
		must(t, err)
		note := next(t, s.sent)
		s.Drain()
		if note.Raw+note.Body != string(data) || len(s.sent) > 0 {
			t.Fatalf("%q was recorded as %+v, and %d notes more", data, note, len(s.sent))
		}
	})
}
