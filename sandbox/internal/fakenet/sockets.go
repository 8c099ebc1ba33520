//go:build linux

package fakenet

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Opener opens a socket inside a sandbox's network namespace.
type Opener func(domain, kind, protocol int) (int, error)

var (
	loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	// Resolvers skip a family in which the machine has only a loopback address.
	own4 = netip.AddrFrom4([4]byte{192, 0, 2, 254})
	own6 = netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 14: 0xff, 15: 0xfe})
)

// internal reports whether an address is the sandbox's own.
func internal(a netip.Addr) bool {
	assigned := a == own4 || a == own6
	return assigned || a.IsLoopback() || a.IsUnspecified()
}

func family(a netip.Addr) int {
	if a.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

func toSockaddr(a netip.AddrPort) unix.Sockaddr {
	if a.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: a.Addr().As4(), Port: int(a.Port())}
	}
	return &unix.SockaddrInet6{Addr: a.Addr().As16(), Port: int(a.Port())}
}

// Configure brings the namespace's loopback interface up. With catchAll, it also
// routes every address there.
func Configure(open Opener, catchAll bool) error {
	fd, err := open(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	const lo = 1
	err = netlink(fd, unix.RTM_NEWLINK, unix.IfInfomsg{Index: lo, Flags: unix.IFF_UP, Change: unix.IFF_UP}, 0, nil)
	if err != nil || !catchAll {
		return err
	}
	for _, own := range []netip.Addr{own4, own6} {
		af := uint8(family(own))
		address := unix.IfAddrmsg{Family: af, Prefixlen: uint8(own.BitLen()), Flags: unix.IFA_F_NODAD, Index: lo}
		route := unix.RtMsg{
			Family: af, Table: unix.RT_TABLE_LOCAL, Protocol: unix.RTPROT_BOOT, Scope: unix.RT_SCOPE_HOST, Type: unix.RTN_LOCAL,
		}
		err := errors.Join(
			netlink(fd, unix.RTM_NEWADDR, address, unix.IFA_LOCAL, own.AsSlice()),
			netlink(fd, unix.RTM_NEWROUTE, route, unix.RTA_OIF, binary.NativeEndian.AppendUint32(nil, lo)),
		)
		// Where the host has IPv6 turned off, the sandbox has none either.
		if err != nil && own.Is4() {
			return err
		}
	}
	return nil
}

// netlink sends one request, with at most one attribute, and awaits its answer.
func netlink[T any](fd int, kind uint16, body T, attribute uint16, value []byte) error {
	order := binary.NativeEndian
	header := unix.NlMsghdr{Type: kind, Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK | unix.NLM_F_CREATE}
	b, _ := binary.Append(nil, order, header)
	b, _ = binary.Append(b, order, body)
	if value != nil {
		b = order.AppendUint16(b, uint16(unix.SizeofRtAttr+len(value)))
		b = order.AppendUint16(b, attribute)
		b = append(b, value...)
	}
	order.PutUint32(b, uint32(len(b)))
	answer := make([]byte, 512)
	_, err := unix.Write(fd, b)
	if err == nil {
		_, err = unix.Read(fd, answer)
	}
	if code := int32(order.Uint32(answer[unix.SizeofNlMsghdr:])); code != 0 {
		err = unix.Errno(-code)
	}
	if err != nil {
		return fmt.Errorf("configure the network: %w", err)
	}
	return nil
}

// bind returns a non-blocking socket at an address, listening if it is a stream.
func bind(open Opener, kind int, address netip.AddrPort) (int, error) {
	fd, err := open(family(address.Addr()), kind|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return -1, err
	}
	if err := bindSocket(fd, kind, address); err != nil {
		unix.Close(fd)
		return -1, fmt.Errorf("listen on %s: %w", address, err)
	}
	return fd, nil
}

func bindSocket(fd, kind int, address netip.AddrPort) error {
	if address.Addr().Is6() {
		err := errors.Join(
			unix.SetsockoptInt(fd, unix.SOL_IPV6, unix.IPV6_V6ONLY, 1),
			unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_FREEBIND, 1),
		)
		if err != nil {
			return err
		}
	}
	if err := unix.Bind(fd, toSockaddr(address)); err != nil {
		return err
	}
	if kind == unix.SOCK_STREAM {
		return unix.Listen(fd, 1024)
	}
	return nil
}

// Listen listens on a port of the sandbox's 127.0.0.1.
func Listen(open Opener, port int) (net.Listener, error) {
	fd, err := bind(open, unix.SOCK_STREAM, netip.AddrPortFrom(loopback4, uint16(port)))
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "listener")
	defer file.Close()
	return net.FileListener(file)
}

// Dial connects to a port on either of the sandbox's loopback addresses.
func Dial(ctx context.Context, open Opener, port int) (net.Conn, error) {
	conn, err := dial(ctx, open, netip.AddrPortFrom(loopback4, uint16(port)))
	if errors.Is(err, unix.ECONNREFUSED) {
		if conn, err := dial(ctx, open, netip.AddrPortFrom(netip.IPv6Loopback(), uint16(port))); err == nil {
			return conn, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("dial port %d in the sandbox: %w", port, err)
	}
	return conn, nil
}

func dial(ctx context.Context, open Opener, address netip.AddrPort) (net.Conn, error) {
	fd, err := open(family(address.Addr()), unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "connection")
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.SetDeadline(time.Now()) })()
	raw, _ := file.SyscallConn() // It fails only for a nil file.
	connect := func(uintptr) (done bool) {
		err = unix.Connect(fd, toSockaddr(address))
		return !errors.Is(err, unix.EINPROGRESS) && !errors.Is(err, unix.EALREADY)
	}
	if raw.Write(connect) != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	return net.FileConn(file)
}

// CountSockets counts the TCP sockets that listen or are connected in the network namespace of a process.
func CountSockets(pid int) (count int, known bool) {
	for _, name := range []string{"sockstat", "sockstat6"} {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, name)) // a host without IPv6 has only the first
		for line := range strings.Lines(string(text)) {
			if f := strings.Fields(line); len(f) >= 3 && (f[0] == "TCP:" || f[0] == "TCP6:") {
				inUse, err := strconv.Atoi(f[2])
				count, known = count+inUse, err == nil
			}
		}
	}
	return count, known
}

// Listening returns the TCP listeners in the network namespace of a process.
func Listening(pid int) (addresses []netip.AddrPort, err error) {
	table, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp", pid))
	if err != nil {
		return nil, err
	}
	table6, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp6", pid))
	for line := range strings.Lines(string(table) + string(table6)) {
		const listenState = "0A"
		f := strings.Fields(line)
		if len(f) < 4 || f[3] != listenState {
			continue
		}
		ipHex, portHex, _ := strings.Cut(f[1], ":")
		ip, _ := hex.DecodeString(ipHex)
		for word := range slices.Chunk(ip, 4) {
			slices.Reverse(word)
		}
		address, _ := netip.AddrFromSlice(ip)
		port, _ := strconv.ParseUint(portHex, 16, 16)
		addresses = append(addresses, netip.AddrPortFrom(address, uint16(port)))
	}
	return addresses, nil
}
