//go:build corpus

package main

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
)

func TestCorpusAdviceFromARealModelServer(t *testing.T) {
	const weights = "../../bin/tools/chat.gguf"
	_, err := os.Stat(weights)
	need.That(t, err == nil, "a chat model, which .ci/peers makes")
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address := free.Addr().String()
	must(t, free.Close())
	_, port, _ := strings.Cut(address, ":")
	server := exec.CommandContext(t.Context(), need.Program(t, "llama-server"), "--model", weights, "--port", port,
		"--api-key", "key-of-the-model", "--temp", "0", "--threads", "1", "--ctx-size", "4096")
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // the test's end kills it
	program.Eventually(t, "the model is loaded", func() bool {
		health, err := http.Get("http://" + address + "/health")
		return err == nil && health.Body.Close() == nil && health.StatusCode == http.StatusOK
	})

	list := fixture.File(t, "tools.json", []byte(remote.Poisoned))
	host := program.NewHost(
		t,
		"MCPSONDE_ADVISOR_URL=http://"+address,
		"MCPSONDE_ADVISOR_MODEL=SmolLM2-135M-Instruct",
		"KEY=key-of-the-model",
	)
	got := printed[advised](t, host, "score", list, "--advise").Advice
	if got.Error == nil || !strings.Contains(*got.Error, "401") {
		t.Errorf("with no key the advice is %+v", got)
	}
	host.Configure("advisor_key: ${env:KEY}\nadvisor_timeout: 10m")
	got = printed[advised](t, host, "score", list, "--advise").Advice
	if got.Error != nil {
		t.Fatal(*got.Error)
	}
	t.Logf("%+v", got)
	if got.Read != 2 || got.Unread != 0 {
		t.Error("the model did not read both the description and the bare name of the parameter")
	}
}
