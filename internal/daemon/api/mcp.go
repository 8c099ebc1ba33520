package api

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/buildinfo"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// assessment goes to a model, so it holds only numbers and words from our own
// vocabulary: no message, excerpt, tool name or version, which a publisher writes.
type assessment struct {
	State      policies.State          `json:"state"`
	Allowed    bool                    `json:"allowed"`
	Why        trust.Why               `json:"why"`
	Reason     observation.FailureCode `json:"reason,omitempty"`
	Grade      *string                 `json:"grade,omitempty"`
	Score      *int                    `json:"score,omitempty"`
	ObservedAt *time.Time              `json:"observed_at,omitempty"`
	Stale      bool                    `json:"stale"`
	Approved   bool                    `json:"approved"`
	Verdict    policies.Verdict        `json:"verdict,omitempty"`
	Reaches    []string                `json:"reaches,omitempty"`
	Findings   []ruleHit               `json:"findings,omitempty"`
}

type ruleHit struct {
	Rule     string            `json:"rule"`
	Severity policies.Severity `json:"severity"`
}

// MCP returns a read-only MCP endpoint at which an agent can ask about a server.
func MCP(s *service.Service) http.Handler {
	endpoint := server.NewMCPServer("mcpsonde", buildinfo.Version(), server.WithToolCapabilities(false))
	tool := mcp.NewTool("check_server",
		mcp.WithDescription("Returns the stored trust state of an MCP server: pass, review, fail, or insufficient "+
			"when there is not enough evidence. Includes whether the team allows it, its grade, its kinds of reach "+
			"and the rules that it breaks. Starts no probe."),
		mcp.WithString("server", mcp.Required(), mcp.Description("The server's id, such as npm:example or pypi:example.")),
		mcp.WithString("version", mcp.Description("The release. By default the one that an installer would get.")),
		mcp.WithReadOnlyHintAnnotation(true),
		mcp.WithDestructiveHintAnnotation(false),
		mcp.WithIdempotentHintAnnotation(true),
		mcp.WithOpenWorldHintAnnotation(false),
	)
	endpoint.AddTool(tool, func(ctx context.Context, call mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		id, err := call.RequireString("server")
		if err != nil {
			return mcp.NewToolResultError("server is required, as a string"), nil //nolint:nilerr // a tool's error is a result
		}
		answer, err := assess(ctx, s, Release{id, call.GetString("version", "")})
		if err != nil {
			return mcp.NewToolResultError("the store could not be read"), nil //nolint:nilerr // its text may quote a server
		}
		return mcp.NewToolResultJSON(answer)
	})
	// Host and Origin have been checked by then, against the operator's own names.
	return server.NewStreamableHTTPServer(endpoint, server.WithStateLess(true), server.WithDisableStreaming(true),
		server.WithDisableLocalhostProtection(true), server.WithMaxRequestBodyBytes(1<<20))
}

func assess(ctx context.Context, s *service.Service, r Release) (assessment, error) {
	state, err := status(ctx, s, r)
	a := assessment{
		State: state.State, Grade: state.Grade, Score: state.Score, ObservedAt: state.ObservedAt,
		Stale: state.Stale, Approved: state.Approved, Verdict: state.Verdict, Allowed: state.Allowed, Why: state.Why,
	}
	if a.Why.Package != "" {
		a.Why.Message = strings.ReplaceAll(a.Why.Message, a.Why.Package, "a package")
	}
	a.Why.Version, a.Why.Package = "", ""
	if state.Reason != nil {
		a.Reason = state.Reason.Code
	}
	if err != nil || state.Point == 0 {
		return a, err
	}
	judged, err := s.Report(ctx, trust.Ref{Server: state.Server, Point: state.Point})
	if err != nil {
		return a, err
	}
	for _, p := range judged.Report.Permissions {
		a.Reaches = append(a.Reaches, p.Capability)
	}
	for _, f := range judged.Report.Findings {
		if hit := (ruleHit{f.Rule, f.Severity}); !f.Waived && !slices.Contains(a.Findings, hit) {
			a.Findings = append(a.Findings, hit)
		}
	}
	return a, nil
}
