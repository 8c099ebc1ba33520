package npm

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
)

// reach asks for an address as a user with the given .npmrc would.
func reach(t *testing.T, home, npmrc, registry, address string) error {
	t.Helper()
	t.Setenv("HOME", home)
	t.Setenv("npm_config_userconfig", filepath.Join(home, ".npmrc"))
	if err := os.WriteFile(filepath.Join(home, ".npmrc"), []byte(npmrc), 0o600); err != nil {
		t.Fatal(err)
	}
	s := &Source{Registry: registry}
	s.Network = outbound.New(outbound.Options{PerSecond: 100})
	defer s.Network.Close()
	r, err := s.registries(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	response, err := r.client.Get(address)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func TestTheRegistryIsReachedAsNPMReachesIt(t *testing.T) {
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if lower := strings.ToLower(name); strings.HasPrefix(lower, "npm_config_") || strings.HasSuffix(lower, "_proxy") {
			t.Setenv(name, "")
		}
	}
	private := httptest.NewUnstartedServer(http.NotFoundHandler())
	private.Config.ErrorLog = log.New(io.Discard, "", 0)
	private.StartTLS()
	defer private.Close()
	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	home := t.TempDir()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: private.Certificate().Raw})
	file := filepath.Join(home, "ca.pem")
	if err := os.WriteFile(file, ca, 0o600); err != nil {
		t.Fatal(err)
	}

	for _, c := range []struct{ npmrc, nodeCA, registry, address, refusal string }{
		{"strict-ssl=false", "", private.URL, private.URL, "set npm's cafile"},
		{"cafile=" + file + "\nproxy=null", "", private.URL, private.URL, ""},
		{"cafile=~/ca.pem", "", private.URL, private.URL, ""},
		{"ca=" + strconv.Quote(string(ca)), "", private.URL, private.URL, ""},
		{"ca[]=" + strconv.Quote(string(ca)) + "\nca[]=other", "", private.URL, private.URL, ""},
		{"", file, private.URL, private.URL, ""},
		{"proxy=" + plain.URL, "", "http://registry.invalid", "http://registry.invalid/a", ""},
		{"cafile=" + file, "", private.URL, plain.URL, "set allow_private"},
	} {
		t.Setenv("NODE_EXTRA_CA_CERTS", c.nodeCA)
		err := reach(t, home, c.npmrc, c.registry, c.address)
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("with %.40q: got %v, want %q", c.npmrc, err, c.refusal)
		}
	}
}
