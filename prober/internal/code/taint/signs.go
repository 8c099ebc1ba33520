package taint

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
	obs "github.com/mcpsonde/mcpsonde/prober/observation"
)

type signKey struct {
	kind    obs.SignKind
	subject string
}

func (p *program) sign(kind obs.SignKind, subject, detail string, f *File, at *node) {
	const most = 4000
	key := signKey{kind, subject}
	hasRoom := len(p.signs) < most || subject == ""
	if kind != "" && !p.signs[key] && hasRoom {
		p.signs[key] = true
		p.audit.Signs = append(p.audit.Signs,
			obs.Sign{Kind: kind, Subject: short(subject), Detail: short(detail), Position: f.Place(int(at.At))})
	}
}

func (p *program) noteTool(t tool, loose []string) {
	note := func(kind obs.SignKind, detail string) { p.sign(kind, t.name, detail, t.in.file, t.at) }
	note(obs.SignTool, "")
	p.sign(obs.SignImplements, "tools", t.name, t.in.file, t.at)
	if len(loose) > 0 {
		note(obs.SignLooseSchema, "no type for "+strings.Join(loose, ", "))
	}
	if annotations, _ := p.definition(t.annotations, t.in); annotations != nil {
		note(obs.SignAnnotated, "")
		if hint := annotations.Field("readOnlyHint", "read_only_hint"); hint.Is(syntax.Constant) &&
			hint.Text == "true" {
			note(obs.SignReadOnly, "readOnlyHint")
		}
	}
}

var capabilityNames = []string{"tools", "prompts", "resources"}

// noteSigns looks for the names and literals that show how a server is built.
func (p *program) noteSigns(n *node, in *scope) {
	note := func(kind obs.SignKind, detail string) { p.sign(kind, "", detail, in.file, n) }
	switch n.Kind {
	case syntax.Import:
		note(signOfImport(n.Text), n.Text)
	case syntax.String:
		note(signOfString(n.Text), n.Text)
	case syntax.Keyword:
		note(signOfOption(n.Text, n.Kid(0)), n.Text)
		if n.Text == "capabilities" {
			for _, capability := range capabilityNames {
				if n.Kid(0).Field(capability) != nil {
					p.sign(obs.SignDeclares, capability, "", in.file, n)
				}
			}
		}
	case syntax.Call:
		name := n.Kid(0).Last()
		note(signOfCall(name, n, in), name)
		if name == "setRequestHandler" {
			name = n.Kid(1).Last()
		}
		if capability := capabilityOf(name); capability != "" {
			p.sign(obs.SignImplements, capability, name, in.file, n)
		}
		if servesWithoutSessions(name, n.Kid(1)) {
			note(obs.SignStateless, name)
		}
	case syntax.Member, syntax.Index:
		note(signOfAccess(n.Kid(0).Last(), n.Last()), n.Last())
		if n.Kid(0).Is(syntax.Import) && n.Text == "MCPServer" {
			note(obs.SignDiscovery, n.Text)
		}
	case syntax.Param:
		note(signOfOption(n.Text, nil), n.Text)
	case syntax.Assign:
		if key := strings.ToLower(n.Kid(0).Kid(1).Last()); n.Kid(0).Is(syntax.Index) &&
			(key == "sessionid" || key == "session_id") {
			note(obs.SignSessions, "a table by "+key)
		}
	case syntax.Function:
		for _, param := range n.Kid(0).Kids {
			p.noteSigns(param, in)
		}
	default:
	}
	if n.Is(syntax.String) || n.Is(syntax.Keyword) {
		if capability, ok := strings.CutSuffix(n.Text, "/list"); ok && slices.Contains(capabilityNames, capability) {
			p.sign(obs.SignImplements, capability, n.Text, in.file, n)
		}
	}
}

// servesWithoutSessions holds for the calls that keep no sessions, unless their options may say otherwise.
func servesWithoutSessions(name string, options *node) bool {
	if name == "createMcpHandler" {
		return true
	}
	return strings.HasSuffix(name, "StreamableHTTPServerTransport") &&
		options.Field("sessionIdGenerator") == nil && !options.Is(syntax.Name)
}

func signOfImport(module string) obs.SignKind {
	switch {
	case strings.HasPrefix(module, "@modelcontextprotocol/server") &&
		!strings.HasPrefix(module, "@modelcontextprotocol/server-"), module == "mcp.server.mcpserver":
		return obs.SignDiscovery
	case strings.HasPrefix(module, "@modelcontextprotocol/sdk/server"),
		module == "mcp.server.fastmcp", module == "mcp.server.models":
		return obs.SignInitialize
	}
	return ""
}

func signOfString(text string) obs.SignKind {
	switch {
	case text == "server/discover":
		return obs.SignDiscovery
	case text == "initialize":
		return obs.SignInitialize
	case strings.Contains(text, "/.well-known/oauth-protected-resource"):
		return obs.SignOAuth
	}
	return ""
}

func signOfTransport(name string) obs.SignKind {
	return map[string]obs.SignKind{
		"stdio": obs.SignStdio, "sse": obs.SignSSE, "streamable-http": obs.SignStreamableHTTP,
		"http": obs.SignStreamableHTTP, "httpStream": obs.SignStreamableHTTP,
	}[name]
}

var (
	errorOptions = []string{"isError", "is_error"}
	limitOptions = []string{
		"limit", "maxresults", "maxlength", "maxchars", "maxbytes", "maxrows", "pagesize", "perpage", "nextcursor",
	}
)

func signOfOption(name string, given *node) obs.SignKind {
	set := !given.Is(syntax.Constant) || given.Text == "true"
	switch {
	case name == "server/discover" || name == "initialize":
		return signOfString(name)
	case name == "sessionIdGenerator" && set:
		return obs.SignSessions
	case name == "sessionIdGenerator", (name == "stateless" || name == "stateless_http") && set:
		return obs.SignStateless
	case name == "transportType":
		return signOfTransport(given.Str())
	case name == "token_verifier" || name == "auth_server_provider":
		return obs.SignOAuth
	case slices.Contains(errorOptions, name) && set && given != nil:
		return obs.SignErrors
	case len(name) < 16 && slices.Contains(limitOptions, strings.ToLower(strings.ReplaceAll(name, "_", ""))):
		return obs.SignBounds
	}
	return ""
}

var (
	stdioCalls          = []string{"StdioServerTransport", "serveStdio", "stdio_server", "run_stdio_async"}
	sseCalls            = []string{"SSEServerTransport", "SseServerTransport", "sse_app", "run_sse_async"}
	streamableHTTPCalls = []string{
		"createMcpHandler", "StreamableHTTPTransport", "StreamableHTTPSessionManager", "streamable_http_app",
		"http_app", "run_streamable_http_async",
	}
	oauthCalls = []string{
		"requireBearerAuth", "mcpAuthRouter", "mcpAuthMetadataRouter", "withMcpAuth", "AuthSettings",
		"RemoteAuthProvider", "OAuthProxy", "OAuthProvider",
	}
	pythonServerClasses = []string{"FastMCP", "MCPServer"}
)

func signOfCall(name string, call *node, in *scope) obs.SignKind {
	switch {
	case slices.Contains(stdioCalls, name):
		return obs.SignStdio
	case slices.Contains(sseCalls, name):
		return obs.SignSSE
	case strings.HasSuffix(name, "StreamableHTTPServerTransport"), slices.Contains(streamableHTTPCalls, name):
		return obs.SignStreamableHTTP
	case slices.Contains(oauthCalls, name):
		return obs.SignOAuth
	case name == "ToolError", name == "UserError":
		return obs.SignErrors
	case strings.HasPrefix(name, "truncate") && call.Kid(0).Is(syntax.Name):
		return obs.SignBounds
	case name == "run" && in.file.Python:
		if server := in.find(call.Kid(0).Kid(0).Last()); server != nil &&
			slices.Contains(pythonServerClasses, server.node.Kid(0).Last()) && len(call.Kids) == 1 {
			return obs.SignStdio
		}
		return signOfTransport(cmp.Or(call.Field("transport"), call.Kid(1)).Str())
	case name == "get":
		return signOfAccess(call.Kid(0).Kid(0).Last(), call.Kid(1).Str())
	case name == "header":
		return signOfAccess("headers", call.Kid(1).Str())
	case name == "getenv":
		return signOfAccess("env", call.Kid(1).Str())
	}
	return ""
}

var credentialSuffixes = []string{"key", "token", "secret", "password"}

func signOfAccess(owner, name string) obs.SignKind {
	name = strings.ToLower(name)
	switch {
	case owner == "headers" && name == "mcp-session-id":
		return obs.SignSessions
	case owner == "headers" && (name == "authorization" || name == "x-api-key"):
		return obs.SignStaticToken
	case (owner == "env" || owner == "environ") &&
		slices.Contains(credentialSuffixes, name[strings.LastIndexByte(name, '_')+1:]):
		return obs.SignCredential
	case name == "stdin" && (owner == "process" || owner == "sys"):
		return obs.SignStdio
	}
	return ""
}

// capabilityOf returns the capability that a registration or a request's schema belongs to.
func capabilityOf(name string) string {
	switch name {
	case "tool", "registerTool", "addTool", "add_tool", "list_tools", "ListToolsRequestSchema":
		return "tools"
	case "prompt", "registerPrompt", "addPrompt", "add_prompt", "list_prompts", "ListPromptsRequestSchema":
		return "prompts"
	case "resource", "registerResource", "registerAppResource", "addResource", "add_resource", "list_resources",
		"ListResourcesRequestSchema", "ListResourceTemplatesRequestSchema":
		return "resources"
	}
	return ""
}
