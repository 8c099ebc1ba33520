package sandbox

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestRefusalNamesItsFix(t *testing.T) {
	const apparmor = "kernel.apparmor_restrict_unprivileged_userns"
	for _, c := range []struct {
		host       host
		name, is   string
		wantInText string
	}{
		{host{release: "5.10.0-28"}, "", "", "5.14"},
		{host{release: "6.1.0"}, "user.max_user_namespaces", "0", "sysctl -w user.max_user_namespaces="},
		{host{release: "6.1.0"}, "kernel.unprivileged_userns_clone", "0", "sysctl -w kernel.unprivileged_userns_clone=1"},
		{host{release: "6.8.0", program: "/opt/mcpsonde"}, apparmor, "1", `profile mcpsonde "/opt/mcpsonde"`},
		{host{release: "6.8.0", root: true}, apparmor, "1", "RestrictNamespaces"},
		{host{release: "6.8.0", inContainer: true}, "", "", "run on the host"},
	} {
		c.host.sysctl = func(name string) string { return map[string]string{c.name: c.is}[name] }
		if got := c.host.explain(unix.EPERM).Fix; !strings.Contains(got, c.wantInText) {
			t.Errorf("%s on %s: the fix is %q", c.name, c.host.release, got)
		}
	}
}
