package outbound

import (
	"net/netip"
	"strings"
	"testing"
)

func TestPublic(t *testing.T) {
	for want, addresses := range map[bool]string{
		true:  "203.0.113.7 2001:db8::1 ::ffff:203.0.113.7 64:ff9b::203.0.113.7",
		false: "127.0.0.2 0.0.0.0 10.1.2.3 172.16.0.1 192.168.0.1 169.254.1.1 100.64.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1%a fd00::1 ::ffff:10.0.0.1 64:ff9b::127.0.0.1 2002:a00:1::",
	} {
		for address := range strings.FieldsSeq(addresses) {
			if Public(netip.MustParseAddr(address)) != want {
				t.Errorf("Public(%s) = %t", address, !want)
			}
		}
	}
}
