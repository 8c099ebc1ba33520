package main

import (
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/authserver"
	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
)

func TestAClientSecretNeedsAnIssuer(t *testing.T) {
	t.Parallel()
	server := authserver.Start(t, remote.Start(t, remote.Honest))
	host := program.NewHost(t, "SECRET="+authserver.ClientSecret, "MCPSONDE_CLIENT_SECRET="+authserver.ClientSecret)
	// The issuer is on loopback, which would be refused for that alone.
	host.Configure("allow_private: true")
	file := fixture.File(t, "secret", []byte(authserver.ClientSecret))
	login := []string{"login", server.URL, "--client-id", authserver.ClientID, "--timeout", "30s"}
	for _, flags := range [][]string{
		{"--client-credentials", "--client-secret", authserver.ClientSecret},
		{"--client-credentials", "--client-secret", "${env:SECRET}"},
		{"--client-credentials", "--client-secret", "${file:" + file + "}"},
		{"--client-credentials"},
		{"--client-secret", "${env:SECRET}"},
		{},
	} {
		wantAll(t, host.Run(2, append(login, flags...)...), server.Issuer, "--issuer")
	}
	if issued := server.Issued(); len(issued) > 0 {
		t.Errorf("the secret was sent, and earned %q", issued)
	}
	host.Run(0, append(login, "--client-credentials", "--issuer", server.Issuer)...)
	host.Run(0, "probe", server.URL)
}
