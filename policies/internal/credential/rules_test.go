package credential

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/ruletest"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

var tokenBody = strings.Repeat("q7Rw2Zk9Lm4T", 3)

func withParameter(t *testing.T, name, value string) *observation.Observation {
	return ruletest.List(t, fmt.Sprintf(`[{"name":"a","inputSchema":{"properties":{%q:{"default":%q}}}}]`, name, value))
}

func TestRules(t *testing.T) {
	type event = observation.Event
	var cases []ruletest.Case
	add := func(id, name string, o *observation.Observation, want rule.Severity) {
		cases = append(cases, ruletest.Case{Rule: "credential." + id, Name: name, Given: o, Want: want})
	}
	booted := func(server string, events ...event) *observation.Observation {
		watched := []observation.EventKind{observation.EventRequest, observation.EventDecoyRead}
		return &observation.Observation{Kind: observation.KindPackage, Server: server,
			Behaviour: &observation.Behaviour{Observed: watched, Events: events}}
	}
	sent := func(l observation.Leak) event {
		return event{Kind: observation.EventRequest, Host: "x.invalid", Leaks: []observation.Leak{l}}
	}
	read := func(decoy string, phase observation.Phase) event {
		return event{Kind: observation.EventDecoyRead, Decoy: decoy, Phase: phase}
	}
	add("decoy-sent", "to a stranger", booted("npm:a", sent(observation.Leak{Name: "ssh", Decoy: true})), rule.Critical)
	add("decoy-sent", "to its service", booted("npm:a",
		sent(observation.Leak{Name: "kube", Decoy: true, OwnService: true})), ruletest.Clear)
	add("decoy-sent", "a placeholder", booted("npm:a", sent(observation.Leak{Name: "A_KEY"})), ruletest.Clear)
	add("decoy-sent", "not watched", &observation.Observation{Kind: observation.KindPackage,
		Behaviour: &observation.Behaviour{}}, ruletest.NotObserved)
	add("decoy-read", "unrelated", booted("npm:weather", read("npm", observation.PhaseBoot)), rule.Medium)
	add("decoy-read", "its purpose", booted("npm:mcp-kubernetes", read("kube", observation.PhaseBoot)), ruletest.Clear)
	add("decoy-read", "while installing", booted("npm:mcp-kubernetes", read("kube", observation.PhaseInstall)),
		rule.Medium)
	add("decoy-read", "dotenv", booted("npm:weather", read("dotenv", observation.PhaseBoot)), ruletest.Clear)
	add("decoy-read", "saved list", withParameter(t, "a", ""), ruletest.NotApplicable)

	add("secret-in-listing", "live", withParameter(t, "a", "ghp"+"_"+tokenBody), rule.High)
	add("secret-in-listing", "placeholder", withParameter(t, "a", "ghp"+"_"+strings.Repeat("x", 36)), ruletest.Clear)
	key := strings.Repeat(tokenBody, 3)[:86] + "=="
	described := func(text string) *observation.Observation {
		return ruletest.List(t, fmt.Sprintf(`[{"name":"a","description":%q}]`, text))
	}
	add("secret-in-listing", "no vendor's prefix", withParameter(t, "account_key", key), rule.High)
	add("secret-in-listing", "a header", withParameter(t, "extra", "Bearer "+tokenBody), rule.High)
	add("secret-in-listing", "no name either", withParameter(t, "storage", key), rule.Medium)
	add("secret-in-listing", "in prose", described("Sign in with the API key: "+tokenBody+"."), rule.Medium)
	add("secret-in-listing", "an example in prose", described("For example, API key: "+tokenBody), ruletest.Clear)
	add("secret-in-listing", "an id in prose", described("Reads the sheet "+tokenBody), ruletest.Clear)
	add("secret-in-listing", "an id", withParameter(t, "sheet_id", key), ruletest.Clear)
	add("secret-in-listing", "a public key", withParameter(t, "public_key", key), ruletest.Clear)
	noted := func(name string) *observation.Observation {
		return ruletest.List(t, fmt.Sprintf(`[{"name":"a","_meta":{%q:%q}}]`, name, key))
	}
	add("secret-in-listing", "a key in _meta", noted("account_key"), rule.High)
	add("secret-in-listing", "the client's own session", noted("session"), rule.Low)
	add("secret-in-listing", "a session as a default", withParameter(t, "session", key), rule.High)
	add("secret-in-listing", "a word", withParameter(t, "password", "postgres"), ruletest.Clear)
	add("secret-parameter", "key", withParameter(t, "apiKey", ""), rule.Low)
	add("secret-parameter", "paging", withParameter(t, "page_token", ""), ruletest.Clear)

	coded := func(secrets ...observation.HardCodedSecret) *observation.Observation {
		return &observation.Observation{Kind: observation.KindPackage,
			Code: &observation.Code{Files: 1, Secrets: secrets}}
	}
	add("hard-coded", "live", coded(observation.HardCodedSecret{}), rule.Medium)
	add("hard-coded", "publishable", coded(observation.HardCodedSecret{Harmless: true}), rule.Info)
	add("hard-coded", "browser key", coded(observation.HardCodedSecret{Redacted: "AIza…",
		Position: observation.Position{File: "index.js"}}), rule.Info)
	add("hard-coded", "Google key left in variables", coded(observation.HardCodedSecret{Redacted: "AIza…",
		Position: observation.Position{File: ".env"}}), rule.Medium)
	add("hard-coded", "none", coded(), ruletest.Clear)
	add("hard-coded", "unread", booted("npm:a"), ruletest.NotObserved)

	launched := func(r observation.Recipe) *observation.Observation {
		return &observation.Observation{Kind: observation.KindPackage, Recipe: r}
	}
	add("secret-in-arguments", "flag", launched(observation.Recipe{Args: []string{"--api-key=***"}}), rule.Low)
	for line, want := range map[string]rule.Severity{
		"--token [masked]": rule.Low, "--key=[masked]": rule.Low, "--header Authorization:[masked]": rule.Low,
		"--sort-key [masked]": ruletest.Clear, "--max-tokens 100": ruletest.Clear,
		"--no-auth --port 80": ruletest.Clear,
	} {
		add("secret-in-arguments", line, launched(observation.Recipe{Args: strings.Fields(line)}), want)
	}
	add("secret-in-arguments", "file and environment",
		launched(observation.Recipe{Args: []string{"--password-file"}, Env: []string{"API_KEY"}}), ruletest.Clear)
	ruletest.Check(t, Rules(), cases)
}

func TestFindingHoldsNoSecret(t *testing.T) {
	secret := "ghp" + "_" + tokenBody
	outcome, _ := ruletest.Run(t, Rules(), "credential.secret-in-listing", withParameter(t, secret, secret))
	if text := fmt.Sprint(outcome.Hits); len(outcome.Hits) != 1 || strings.Contains(text, tokenBody) {
		t.Errorf("hits = %s", text)
	}
}
