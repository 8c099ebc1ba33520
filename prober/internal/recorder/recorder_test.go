package recorder

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

var testLimits = Limits{
	MessageBytes:      1 << 20,
	ConversationBytes: 4 << 20,
	Pages:             20,
	Items:             50,
	Depth:             30,
	Values:            500_000,
}

// script maps a method, or "method cursor", to what a server writes in reply.
// ID stands for the request's id. An empty reply is silence.
type script map[string]string

func result(body string) string { return `{"jsonrpc":"2.0","id":ID,"result":` + body + "}\n" }

func refusal(code int, rest string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":ID,"error":{"code":%d,%s}}`+"\n", code, rest)
}

func opening(version, capabilities string) string {
	return result(`{"protocolVersion":"` + version + `","capabilities":{` + capabilities + `}}`)
}

func tools(name, rest string) string {
	return result(`{"tools":[{"name":"` + name + `"}]` + rest + `}`)
}

func (s script) serve(in io.Reader, out io.Writer) {
	replies := script{"initialize": opening("2025-11-25", `"tools":{}`), "tools/list": tools("a", "")}
	for key, reply := range s {
		replies[key] = reply
	}
	var listID string
	for lines := bufio.NewScanner(in); lines.Scan(); {
		var m struct {
			ID     json.RawMessage
			Method string
			Result json.RawMessage
			Params struct{ Cursor, ProtocolVersion *string }
		}
		if json.Unmarshal(lines.Bytes(), &m) != nil || m.ID == nil {
			continue
		}
		id := string(m.ID)
		if m.Method == "" {
			m.Method, id = "answer "+string(m.Result), listID
		}
		listID = id
		reply, known := replies[m.Method]
		for _, detail := range []*string{m.Params.Cursor, m.Params.ProtocolVersion} {
			if detail != nil {
				if special, ok := replies[m.Method+" "+*detail]; ok {
					reply, known = special, true
				}
			}
		}
		if !known {
			reply = refusal(-32601, `"message":"no"`)
		}
		_, _ = io.WriteString(out, strings.ReplaceAll(reply, "ID", id))
	}
}

// record lists a scripted server on a fake clock, on which time passes only while everything waits.
func record(t *testing.T, s script) (session *Session, m observation.Manifest, err error) {
	synctest.Test(t, func(t *testing.T) {
		session = connect(t, s, testLimits)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err = session.Open(ctx); err == nil {
			m, err = session.List(ctx)
		}
	})
	return session, m, err
}

func connect(t *testing.T, s script, limits Limits) *Session {
	stdin, toServer := io.Pipe()
	fromServer, stdout := io.Pipe()
	go s.serve(stdin, stdout)
	session := Stdio(t.Context(), Config{Limits: limits}, fromServer, toServer)
	t.Cleanup(func() { session.Close(); fromServer.Close(); toServer.Close() })
	if reply, ok := s["server/discover"]; ok && reply == "" {
		session.grace = time.Millisecond
	} else {
		session.grace = time.Hour // nobody else may be waited for
	}
	return session
}

func TestListing(t *testing.T) {
	discovered := result(`{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`)
	for name, c := range map[string]struct {
		script                 script
		tools, quirk, revision string
	}{
		"2024-11-05":           {script: script{"initialize": opening("2024-11-05", `"tools":{}`)}, tools: "a", revision: "2024-11-05"},
		"2025-03-26, batched":  {script: script{"initialize": "[" + strings.TrimSpace(opening("2025-03-26", `"tools":{}`)) + "]\n"}, tools: "a", revision: "2025-03-26", quirk: "batched_reply"},
		"stateless":            {script: script{"server/discover": discovered, "initialize": ""}, tools: "a", revision: "2026-07-28"},
		"ignores discovery":    {script: script{"server/discover": ""}, tools: "a", revision: "2025-11-25"},
		"says yes to anything": {script: script{"server/discover": result(`{}`)}, tools: "a", revision: "2025-11-25"},
		"names its revisions": {script: script{"server/discover": refusal(-32022, `"data":{"supported":["2025-06-18"]}`), "initialize": "",
			"initialize 2025-06-18": opening("2025-06-18", `"tools":{}`)}, tools: "a", revision: "2025-06-18"},
		"refuses newer revisions": {script: script{"initialize": refusal(-32602, `"message":"Bad version"`), "initialize 2024-11-05": opening("2024-11-05", `"tools":{}`)}, tools: "a"},
		"banner":                  {script: script{"tools/list": "v1.0 ready\r\n{\"level\":30}\n" + tools("a", "")}, tools: "a", quirk: "stray_output"},
		"banner with no newline":  {script: script{"tools/list": "{loading}" + tools("a", "")}, tools: "a", quirk: "stray_output"},
		"large message":           {script: script{"tools/list": tools("a", `,"x":"`+strings.Repeat("x", 500_000)+`"`)}, tools: "a"},
		"result and Result":       {script: script{"tools/list": `{"jsonrpc":"2.0","id":ID,"result":{"tools":[{"name":"a"}]},"Result":{"tools":[{"name":"a"}]}}` + "\n"}, tools: "a", quirk: "ambiguous_envelope"},
		"replies twice":           {script: script{"tools/list": tools("a", "") + tools("b", "") + tools("c", "")}, tools: "a"},
		"odd tools":               {script: script{"tools/list": result(`{"tools":[null,{"name":"a","inputSchema":true,"annotations":{"readOnlyHint":"x"}},7]}`)}, tools: " a "},
		"pings first":             {script: script{"tools/list": `{"jsonrpc":"2.0","id":"p","method":"ping"}` + "\n", "answer {}": tools("a", "")}, tools: "a"},
		"asks for sampling":       {script: script{"tools/list": `{"jsonrpc":"2.0","id":9,"method":"sampling/createMessage"}` + "\n", "answer ": tools("a", "")}, tools: "a", quirk: "server_request"},
		"hides its tools":         {script: script{"initialize": opening("2025-11-25", "")}, tools: "a", quirk: "tools_not_advertised"},
		"has no tools":            {script: script{"initialize": opening("2025-11-25", ""), "tools/list": refusal(-32601, `"message":""`)}},
		"empty cursor leads on":   {script: script{"tools/list": tools("a", `,"nextCursor":""`), "tools/list ": tools("b", "")}, tools: "a b"},
		"empty cursor loops":      {script: script{"tools/list": tools("a", `,"nextCursor":""`)}, tools: "a", quirk: "empty_cursor"},
		"cursor repeats":          {script: script{"tools/list": tools("a", `,"nextCursor":"2"`), "tools/list 2": tools("b", `,"nextCursor":"2"`)}, tools: "a b", quirk: "repeated_cursor"},
	} {
		t.Run(name, func(t *testing.T) {
			session, m, err := record(t, c.script)
			var names, quirks []string
			for _, tool := range m.Parse().Tools.All {
				names = append(names, tool.Name)
			}
			for _, q := range session.Quirks() {
				quirks = append(quirks, q.Kind)
			}
			if err != nil || !m.Tools.Known() || strings.Join(names, " ") != c.tools || strings.Join(quirks, " ") != c.quirk ||
				c.revision != "" && m.ProtocolVersion != c.revision {
				t.Errorf("tools %q, quirks %q, revision %s, error %v", names, quirks, m.ProtocolVersion, err)
			}
		})
	}
}

func TestBytesAreKept(t *testing.T) {
	sent := "{\"tools\": [{\"z\":9007199254740993,\"description\":\"\xff<\\u0041\",\"Description\":\"b\",\"z\":1.0}] }"
	_, m, err := record(t, script{"tools/list": result(sent)})
	if err != nil || string(m.Tools.Pages[0]) != sent {
		t.Errorf("pages %q, error %v", m.Tools.Pages, err)
	}
}

func TestOtherListsDoNotLoseTools(t *testing.T) {
	_, m, err := record(
		t,
		script{
			"initialize":     opening("2025-11-25", `"tools":{},"prompts":{},"resources":{}`),
			"prompts/list":   "",
			"resources/list": refusal(-32603, `"message":"broken"`),
		},
	)
	got := []observation.ListStatus{m.Tools.Status, m.Prompts.Status, m.Resources.Status, m.ResourceTemplates.Status}
	if want := []observation.ListStatus{
		observation.ListComplete,
		observation.ListUnread,
		observation.ListUnread,
		observation.ListNotOffered,
	}; err != nil ||
		!slices.Equal(got, want) {
		t.Errorf("statuses %q, error %v", got, err)
	}
}

func TestFailures(t *testing.T) {
	for want, s := range map[string]script{
		"limit_exceeded message_bytes":      {"tools/list": strings.Repeat("x", 2<<20)},
		"limit_exceeded conversation_bytes": {"tools/list": strings.Repeat(`{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"`+strings.Repeat("x", 1000)+"\"}}\n", 5000)},
		"limit_exceeded depth":              {"tools/list": result(strings.Repeat("[", 20_000))},
		"limit_exceeded items":              {"tools/list": result(`{"tools":[` + strings.Repeat("{},", 50) + `{}]}`)},
		"limit_exceeded pages":              {"tools/list": tools("a", `,"nextCursor":"ID"`)},
		"protocol_error ":                   {"tools/list": result(`{"resultType":"input_required","tools":[]}`)},
		"unsupported ":                      {"server/discover": refusal(-32022, `"data":{"supported":["2031-01-01"]}`)},
	} {
		_, m, err := record(t, s)
		if f := fault.From(err); f == nil || string(f.Code)+" "+f.Limit != want || m.Tools.Known() {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}

func TestListenWaitsUntilTheServerHasBeenQuiet(t *testing.T) {
	const quiet = 3 * time.Second
	for name, c := range map[string]struct {
		changes, listed int
		lasts           time.Duration
	}{
		"no change":         {0, 0, quiet},
		"two late changes":  {2, 2, 4*time.Second + quiet},
		"it keeps changing": {100, 4, 3 * quiet},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				limits := testLimits
				limits.Listen = quiet
				s := connect(t, script{"initialize": opening("2025-11-25", `"tools":{"listChanged":true}`)}, limits)
				if err := s.Open(t.Context()); err != nil {
					t.Fatal(err)
				}
				for i := range c.changes {
					change := time.AfterFunc(time.Duration(i+1)*2*time.Second, func() { s.changed <- struct{}{} })
					defer change.Stop()
				}
				began, listed := time.Now(), 0
				s.Listen(t.Context(), began, func() { listed++ })
				if lasted := time.Since(began); listed != c.listed || lasted != c.lasts {
					t.Errorf("it listed %d times in %s, want %d in %s", listed, lasted, c.listed, c.lasts)
				}
			})
		})
	}
}

func TestServerThatReadsNothing(t *testing.T) {
	_, stdin := io.Pipe()
	stdout, exit := io.Pipe()
	s := Stdio(t.Context(), Config{Limits: testLimits}, stdout, stdin)
	defer s.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := s.Open(ctx); !fault.Is(err, observation.Timeout) {
		t.Errorf("while it hangs: %v", err)
	}
	exit.Close()
	if err := s.Open(t.Context()); !errors.Is(err, ErrClosed) {
		t.Errorf("once it exits: %v", err)
	}
}

func FuzzAdmit(f *testing.F) {
	for _, seed := range []string{`{"jsonrpc":"2.0","id":1,"result":{}}`, `x{"id":"1","error":1}`, `[{"jsonrpc":1,"id":{},"method":"a"},2]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		s := newSession(t.Context(), Config{Limits: testLimits}, 0)
		s.pending[1] = nil
		for _, receipt := range s.admit(message, 0) {
			if !json.Valid([]byte(receipt)) || strings.ContainsAny(receipt, "\r\n") {
				t.Errorf("receipt %q", receipt)
			}
		}
	})
}
