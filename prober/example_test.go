package prober_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpsonde/mcpsonde/prober"
)

// This probes an endpoint on loopback. A package, such as "npm:tavily-mcp", is
// probed in the same way once [prober.Options] has a CacheDir and a StateDir.
func Example() {
	notes := server.NewMCPServer("notes", "1.0.0")
	notes.AddTool(mcp.NewTool("count_words", mcp.WithDescription("Counts the words in a text.")), nil)
	endpoint := httptest.NewServer(server.NewStreamableHTTPServer(notes))
	defer endpoint.Close()

	p := prober.New(prober.Options{Offline: true})
	defer p.Close()
	target, err := prober.ParseTarget(endpoint.URL)
	if err != nil {
		log.Fatal(err)
	}
	o, err := p.Probe(context.Background(), prober.Request{Target: target})
	switch {
	case err != nil:
		fmt.Println("nothing was learnt about the server:", err)
	case !o.Complete():
		fmt.Println("the server is at fault:", o.Failure.Message)
	default:
		for _, tool := range o.Manifest().Parse().Tools.All {
			fmt.Println(tool.Name+":", tool.Value.Get("description").Str())
		}
	}
	// Output: count_words: Counts the words in a text.
}

func ExampleParseTarget() {
	for _, text := range []string{"pkg:npm/%40acme/notes@1.2.0", "pypi:Acme_Notes[search]==1.0", "pypi:notes+rich"} {
		target, err := prober.ParseTarget(text)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(target, "is a release of", target.Server())
	}
	// Output:
	// npm:@acme/notes@1.2.0 is a release of npm:@acme/notes
	// pypi:acme-notes[search]@1.0 is a release of pypi:acme-notes
	// pypi:notes+rich is a release of pypi:notes+rich
}
