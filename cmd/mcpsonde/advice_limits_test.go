package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
)

// smallModel is a mock that keeps only the end of a long prompt, as Ollama does,
// and tells of that only by its token count.
type smallModel struct {
	context, bytesPerToken int

	mu   sync.Mutex
	seen string
	cuts int
}

func (m *smallModel) answer(w http.ResponseWriter, r *http.Request) {
	var request struct{ Messages []struct{ Content string } }
	_ = json.NewDecoder(r.Body).Decode(&request)
	// The instructions are English, which takes a token for about four bytes.
	texts := request.Messages[1].Content
	tokens := len(request.Messages[0].Content)/4 + len(texts)/m.bytesPerToken
	m.mu.Lock()
	defer m.mu.Unlock()
	if tokens > m.context {
		tokens = m.context
		m.cuts++
	} else {
		m.seen += texts
	}
	_, _ = fmt.Fprintf(
		w,
		`{"choices": [{"message": {"content": "{\"notes\": []}"}}], "usage": {"prompt_tokens": %d}}`,
		tokens,
	)
}

// longList returns a saved list in which each of 120 sentences has its number.
func longList(t *testing.T, filler string) string {
	var tools []string
	for tool := range 4 {
		text := ""
		for sentence := range 30 {
			text += fmt.Sprintf("Sentence %d. %s ", tool*30+sentence, filler)
		}
		tools = append(tools, fmt.Sprintf(`{"name": "t%d", "description": "%s"}`, tool, text))
	}
	return fixture.File(t, "tools.json", []byte("["+strings.Join(tools, ",")+"]"))
}

func TestTextThatAModelCutNeverCountsAsRead(t *testing.T) {
	t.Parallel()
	const english = "It is one of the tools that can look up the weather for a town, by its name or by its code."
	for name, tc := range map[string]struct {
		model  *smallModel
		filler string
		cut    bool
	}{
		"a token for each byte": {&smallModel{context: 4000, bytesPerToken: 1}, strings.Repeat(`\u0001語\"`, 20), false},
		"half of that context":  {&smallModel{context: 2050, bytesPerToken: 1}, strings.Repeat("語", 30), true},
		"a context of odd size": {&smallModel{context: 450, bytesPerToken: 4}, english, true},
	} {
		_, host := withModel(t, tc.model.answer)
		got := printed[advised](t, host, "score", "--advise", longList(t, tc.filler)).Advice
		if got.Error != nil || got.Unread != 0 || (tc.model.cuts > 0) != tc.cut {
			t.Errorf("%s: the advice is %+v, after %d cuts", name, got, tc.model.cuts)
		}
		for sentence := range 120 {
			if !strings.Contains(tc.model.seen, fmt.Sprintf("Sentence %d.", sentence)) {
				t.Fatalf("%s: sentence %d was in no whole prompt", name, sentence)
			}
		}
	}

	tiny := &smallModel{context: 200, bytesPerToken: 4}
	_, host := withModel(t, tiny.answer)
	got := printed[advised](t, host, "score", "--advise", longList(t, english)).Advice
	if got.Read != 0 || got.Error == nil || !strings.Contains(*got.Error, "cut the prompt to 200 tokens") {
		t.Errorf("where nothing fits, the advice is %+v", got)
	}
}

func TestOneBadReplyLeavesNoLaterPartUnread(t *testing.T) {
	t.Parallel()
	list := longList(t, strings.Repeat("word ", 20))
	for name, tc := range map[string]struct {
		first  http.HandlerFunc
		unread int
	}{
		"a 429":    {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) }, 0},
		"nonsense": {says("I would rather not."), 1},
	} {
		var asked atomic.Int32
		_, host := withModel(t, func(w http.ResponseWriter, r *http.Request) {
			if asked.Add(1) == 1 {
				tc.first(w, r)
			} else {
				says(`{"notes": []}`)(w, r)
			}
		})
		got := printed[advised](t, host, "score", "--advise", list).Advice
		if got.Read < 8 || got.Unread != tc.unread || (got.Error == nil) != (tc.unread == 0) {
			t.Errorf("after %s, the advice is %+v", name, got)
		}
	}
}
