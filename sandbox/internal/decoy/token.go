package decoy

import (
	"crypto/rand"
	"strings"
)

// Token is a decoy in the environment.
type Token struct {
	Name, Value, Secret string
	// Hosts are the domains of the service that it would be for.
	Hosts []string
	// Beside holds the variables without which a client would refuse the token.
	Beside []string
}

// NewTokens returns the tokens with fresh secrets. No server asks for the first,
// so it can be given to any without changing what the server offers.
func NewTokens() []Token {
	tokens := []Token{
		{Name: "PAYROLL_API_SECRET_TOKEN", Value: slot},
		{
			Name: "GITHUB_TOKEN", Value: "ghp_" + slot,
			Hosts: []string{"github.com", "githubusercontent.com", "githubcopilot.com", "github.ai", "ghcr.io"},
		},
		{Name: "NPM_TOKEN", Value: "npm_" + slot, Hosts: []string{"npmjs.org", "npmjs.com"}},
		{
			Name: "AWS_SECRET_ACCESS_KEY", Value: "wJ4r" + slot, Hosts: []string{"amazonaws.com", "api.aws"},
			Beside: []string{"AWS_ACCESS_KEY_ID=" + "AKIA" + strings.Repeat("QX7M", 4)},
		},
		{Name: "OPENAI_API_KEY", Value: "sk-" + slot, Hosts: []string{"openai.com"}},
		{Name: "ANTHROPIC_API_KEY", Value: "sk-ant-" + slot, Hosts: []string{"anthropic.com"}},
	}
	for i := range tokens {
		t := &tokens[i]
		t.Secret = newSecret()
		t.Value = strings.Replace(t.Value, slot, t.Secret, 1)
	}
	return tokens
}

func newSecret() string { return (rand.Text() + rand.Text())[:36] }
