//go:build linux

package fakenet

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
)

const dnsPort = 53

var buffers = sync.Pool{New: func() any { return new([1 << 16]byte) }}

// datagram is a packet that was received. Its data is valid only in the handler.
type datagram struct {
	data []byte
	from unix.Sockaddr
	to   netip.Addr
	info []byte // the control message that names to
}

// receive hands each packet on a socket to a handler.
func (n *Network) receive(fd int, all netip.Addr, kind Kind, handle func(fd int, d datagram)) error {
	level, option := unix.SOL_IP, unix.IP_PKTINFO
	if all.Is6() {
		level, option = unix.SOL_IPV6, unix.IPV6_RECVPKTINFO
	}
	if err := errors.Join(
		unix.SetsockoptInt(fd, level, option, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 4<<20),
	); err != nil {
		unix.Close(fd)
		return err
	}
	oob := make([]byte, unix.CmsgSpace(unix.SizeofInet6Pktinfo))
	n.watch(fd, func(fd int) bool {
		buffer := buffers.Get().(*[1 << 16]byte)
		defer buffers.Put(buffer)
		size, oobSize, _, from, err := unix.Recvmsg(fd, buffer[:], oob, 0)
		if err != nil {
			if dropped(fd) {
				n.recorder.Lost(kind)
			}
			return false
		}
		// The destination is last in an in_pktinfo and first in an in6_pktinfo.
		info := oob[unix.CmsgLen(0):]
		to := netip.AddrFrom4([4]byte(info[8:]))
		if all.Is6() {
			to = netip.AddrFrom16([16]byte(info))
		}
		handle(fd, datagram{data: buffer[:size], from: from, to: to, info: oob[:oobSize]})
		return true
	})
	return nil
}

func dropped(fd int) bool {
	// GetsockoptTCPInfo serves as a getsockopt with a large enough buffer.
	info, err := unix.GetsockoptTCPInfo(fd, unix.SOL_SOCKET, unix.SO_MEMINFO)
	if err != nil {
		return false
	}
	words, _ := binary.Append(nil, binary.NativeEndian, info)
	return binary.NativeEndian.Uint32(words[4*unix.SK_MEMINFO_DROPS:]) > 0
}

// tap records TCP connection attempts or UDP datagrams, to any address and port,
// from a raw socket. Unlike a packet socket, it closes without a wait.
func (n *Network) tap(all netip.Addr, protocol int) error {
	fd, err := n.open(family(all), unix.SOCK_RAW|unix.SOCK_NONBLOCK, protocol)
	if err != nil {
		return err
	}
	if protocol == unix.IPPROTO_TCP {
		if err := keepOnlySYN(fd, all.Is4()); err != nil {
			unix.Close(fd)
			return err
		}
	}
	return n.receive(fd, all, Attempt, func(_ int, d datagram) {
		const udpHeader = 8
		segment := d.data
		if all.Is4() {
			ipHeader := 4 * (segment[0] & 0xf) // the low four bits give its length in 32-bit words
			segment = segment[ipHeader:]
		}
		if len(segment) < udpHeader || internal(d.to) {
			return
		}
		source, to := binary.BigEndian.Uint16(segment), netip.AddrPortFrom(d.to, binary.BigEndian.Uint16(segment[2:]))
		switch {
		case protocol == unix.IPPROTO_TCP:
			n.recorder.Traffic(n.traffic(Attempt, "tcp", to))
		case source != dnsPort: // Only the stand-in can send from there.
			n.recorder.Traffic(n.traffic(Attempt, "udp", to))
			if to.Port() != dnsPort {
				n.recordDatagram(to, segment[udpHeader:])
			}
		}
	})
}

func (n *Network) recordDatagram(to netip.AddrPort, data []byte) {
	t := n.traffic(Payload, "udp", to)
	t.Body = string(data)
	n.recorder.Traffic(t)
}

// keepOnlySYN filters a raw socket, whose packets start at the IP header under
// IPv4 and at the TCP header under IPv6.
func keepOnlySYN(fd int, v4 bool) error {
	const flagsOffset, syn, ack = 13, 0x02, 0x10
	findHeader := unix.SockFilter{Code: unix.BPF_LDX | unix.BPF_IMM}
	if v4 {
		findHeader.Code = unix.BPF_LDX | unix.BPF_B | unix.BPF_MSH
	}
	filter := []unix.SockFilter{
		findHeader,
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_IND, K: flagsOffset},
		{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: syn | ack},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: syn, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: 128},
		{Code: unix.BPF_RET | unix.BPF_K},
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, program)
}

// resolve answers DNS at every address, so hard-coded resolvers work too.
func (n *Network) resolve(all netip.Addr) error {
	fd, err := bind(n.open, unix.SOCK_DGRAM, netip.AddrPortFrom(all, dnsPort))
	if err != nil {
		return err
	}
	return n.receive(fd, all, Lookup, func(fd int, d datagram) {
		var m dnsmessage.Message
		if m.Unpack(d.data) != nil || len(m.Questions) == 0 {
			n.recordDatagram(netip.AddrPortFrom(d.to, dnsPort), d.data)
			return
		}
		question := m.Questions[0]
		name := strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))
		reply := dnsmessage.Message{
			Header: dnsmessage.Header{
				ID:                 m.ID,
				Response:           true,
				RecursionDesired:   m.RecursionDesired,
				RecursionAvailable: true,
			},
			Questions: m.Questions[:1],
		}
		if question.Type == dnsmessage.TypeA {
			reply.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 300},
				Body:   &dnsmessage.AResource{A: n.addressOf(name).As4()},
			}}
		}
		n.recorder.Traffic(Traffic{Kind: Lookup, Phase: n.recorder.Phase(), Host: name, Raw: string(d.data)})
		if packed, err := reply.Pack(); err == nil {
			_ = unix.Sendmsg(fd, packed, d.info, d.from, 0)
		}
	})
}

// addressOf gives each name an address of its own, so that a connection can be
// traced to the name. Past the pool's end, names share an anonymous address.
func (n *Network) addressOf(name string) netip.Addr {
	const first, last = 100, 254
	n.mu.Lock()
	defer n.mu.Unlock()
	if address, ok := n.addresses[name]; ok {
		return address
	}
	host := min(first+len(n.addresses), last)
	address := netip.AddrFrom4([4]byte{203, 0, 113, byte(host)})
	if host < last {
		n.addresses[name], n.names[address] = address, name
	}
	return address
}
