package policies

import (
	"testing"
	"time"
)

func TestAWaiverOfAnEntrysFindingOutlastsItsServersSpelling(t *testing.T) {
	judge := func(server, name string, waivers ...Waiver) Finding {
		return Default().JudgeConfigured(Configured{Server: server, Name: name, Secrets: []string{"args"}}, waivers, time.Now())[0]
	}
	waiver := Waiver{Finding: judge("oci:docker.io/mcp/x", "one").ID}
	if same, other := judge("oci:mcp/x", "one", waiver), judge("oci:mcp/x", "two", waiver); !same.Waived || other.Waived {
		t.Errorf("its entry has %+v, and another %+v", same, other)
	}
}
