package catalog

import "testing"

func TestAnAddressWithNoPathDoesNotAllowItsWholeHost(t *testing.T) {
	for address, want := range map[string]string{
		"https://a.test": "https://a.test/", "https://a.test?v=1": "https://a.test/?v=1", "https://a.test/mcp": "https://a.test/mcp",
	} {
		var m Managed
		m.allowUnguarded(Team{Client: ClaudeCode}, "a", Rule{URL: address})
		if got := m.Allowed[0].URL; got != want {
			t.Errorf("%s is allowed as %s", address, got)
		}
	}
}
