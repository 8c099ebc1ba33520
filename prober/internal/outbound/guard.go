package outbound

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
)

// ErrPrivate is wrapped by the error for an address that the guard refused.
var ErrPrivate = errors.New("it is a loopback, private or link-local address")

// Public reports whether an address belongs to the open internet.
func Public(a netip.Addr) bool {
	a = a.Unmap().WithZone("")
	in := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(a) }
	// These IPv6 ranges wrap an IPv4 address, which is what gets reached.
	b := a.As16()
	switch {
	case in("64:ff9b::/96"), in("::/96"):
		return Public(netip.AddrFrom4([4]byte(b[12:])))
	case in("2002::/16"):
		return Public(netip.AddrFrom4([4]byte(b[2:6])))
	}
	reserved := []string{
		"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4",
		"64:ff9b:1::/48", "2001::/32", "fec0::/10",
	}
	if slices.ContainsFunc(reserved, in) {
		return false
	}
	return a.IsGlobalUnicast() && !a.IsPrivate()
}

// refusePrivate sees the address being dialled, after any look-up, so a name
// that changes its answer gains nothing.
func refusePrivate(_, address string, _ syscall.RawConn) error {
	a, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	return check(a.Addr())
}

func check(a netip.Addr) error {
	if !Public(a) {
		return fmt.Errorf("%s may not be reached: %w", a, ErrPrivate)
	}
	return nil
}

// checkName is the guard for a request that a proxy will dial. A name that
// only the proxy can resolve is left to the proxy's own rules.
func checkName(ctx context.Context, host string) error {
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for _, a := range addresses {
		if err := check(a); err != nil {
			return err
		}
	}
	return nil
}
