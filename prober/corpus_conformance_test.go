//go:build corpus && linux

package prober_test

import (
	"context"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/prober/internal/recorder"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// notConforming gives the reason for each scenario that mcpsonde does not pass.
var notConforming = map[string]string{
	"elicitation-sep1034-client-defaults":   "a probe declines every request for input",
	"auth/scope-step-up":                    "only a tool call needs the wider scope, and a remote's are never made",
	"sep-2322-client-request-state":         "a probe does not go on with a call that asks for input",
	"http-custom-headers":                   "a call's arguments are not copied into headers",
	"json-schema-2020-12-preservation":      "it wants a schema sent back in a call",
	"auth/client-credentials-jwt":           "there is no private-key client authentication",
	"auth/wif-jwt-bearer":                   "there is no JWT grant",
	"auth/enterprise-managed-authorization": "there is no token exchange",
	"auth/dpop":                             "there is no DPoP",
	"auth/dpop-nonce":                       "there is no DPoP",
}

func TestCorpusConformance(t *testing.T) {
	if !isolated(t, "mcp-conformance") {
		return
	}
	node, packages := nodePeers(t)
	suite := func(args ...string) ([]byte, error) {
		command := exec.CommandContext(
			t.Context(),
			node,
			append([]string{packages + "/conformance/dist/index.js"}, args...)...)
		command.Dir = t.TempDir()
		return command.CombinedOutput()
	}
	self, err := os.Executable()
	mustDo(t, err)
	list, err := suite("list", "--client")
	mustDo(t, err)
	scenarios, passed := regexp.MustCompile(`(?m)^  - (\S+)`).FindAllStringSubmatch(string(list), -1), 0
	for _, match := range scenarios {
		scenario := match[1]
		out, err := suite("client", "--scenario", scenario, "--command", self+" -test.run=TestCorpusConformanceClient")
		switch why := notConforming[scenario]; {
		case err == nil && why == "":
			passed++
		case err == nil:
			t.Errorf("%s passes now", scenario)
		case why == "":
			t.Errorf("%s fails:\n%s", scenario, out)
		default:
			t.Logf("%s does not pass: %s", scenario, why)
		}
	}
	t.Logf("%d of %d client scenarios pass", passed, len(scenarios))
	if passed == 0 {
		t.Error("the suite lists no scenario")
	}
}

// TestCorpusConformanceClient is the client that the suite starts, with a server's URL.
func TestCorpusConformanceClient(t *testing.T) {
	scenario, address := os.Getenv("MCP_CONFORMANCE_SCENARIO"), flag.Arg(0)
	if scenario == "" {
		t.Skip("only the conformance suite runs this")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	p := newProber(t, prober.Options{TokenDir: t.TempDir(), AllowPrivate: true})
	login := func(refused *observation.Observation) {
		var given struct {
			ID     string `json:"client_id"`
			Secret string `json:"client_secret"`
		}
		_ = json.Unmarshal([]byte(os.Getenv("MCP_CONFORMANCE_CONTEXT")), &given) // most give nothing
		target, _ := prober.ParseTarget(address)
		var issuer string
		if given.Secret != "" {
			issuer = refused.Remote.Auth.Issuer
		}
		_, err := p.Login(ctx, target, prober.Login{
			Issuer:   issuer,
			ClientID: given.ID, ClientSecret: given.Secret, ClientCredentials: strings.Contains(scenario, "client-credentials"),
			// The suite expects this address, and never fetches it.
			ClientMetadata: "https://conformance-test.local/client-metadata.json", Open: browse,
		})
		mustDo(t, err)
	}
	// It logs in when a probe says to, as a person would.
	o := mustProbe(t, p, address, prober.Request{})
	for tries := 0; tries < 2 && o.Failure != nil && o.Failure.Code == observation.AuthRequired; tries++ {
		login(o)
		o = mustProbe(t, p, address, prober.Request{})
	}
	if !o.Complete() {
		t.Fatalf("%+v", o.Failure)
	}
	// A package that serves HTTP in the sandbox has its tools called by the same client.
	if tools := o.Manifest().Parse().Tools.All; len(tools) > 0 && !strings.HasPrefix(scenario, "auth/") {
		l := prober.DefaultLimits()
		s, err := recorder.HTTP(ctx, recorder.Config{Client: recorder.Popular()[0], Limits: recorder.Limits{
			MessageBytes: l.MessageBytes, ConversationBytes: l.ConversationBytes, Depth: l.Depth, Values: l.Values,
		}}, address, http.DefaultTransport)
		mustDo(t, err)
		defer s.Close()
		mustDo(t, s.Open(ctx))
		transcript := &recorder.Transcript{Secrets: new(mask.Set)}
		t.Log(s.Call(ctx, tools[0].Name, []byte(`{"a": 1, "b": 2}`), transcript).Outcome) // the suite judges it
	}
}
