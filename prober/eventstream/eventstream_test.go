package eventstream

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestEventsComeOnceWhereverTheStreamIsSplit(t *testing.T) {
	const text = "\ufeffid: 1\ndata: {\"a\":{}}\n\n: note\revent: ping\rdata: {\"b\":\ndata: {}\ndata: }\r\r" +
		"retry: 250\r\nid: 3\r\ndata:{}\r\n\r\ndata: {\"half"
	want := []Event{
		{Name: "message", Data: []byte(`{"a":{}}`)},
		{Name: "ping", Data: []byte("{\"b\":\n{}\n}")},
		{Name: "message", Data: []byte("{}")},
		{Name: "message", Data: []byte(`{"half`), Cut: true},
	}
	for _, body := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
		var got []Event
		p := Parser{Limit: 100, Lull: time.Hour}
		err := p.Read(body, func(e Event) bool {
			got = append(got, e)
			return true
		})
		if diff := cmp.Diff(want, got); diff != "" || err != nil || p.LastID != "3" || p.Retry != 250*time.Millisecond {
			t.Errorf("up to %q, to retry in %s: %v\n%s", p.LastID, p.Retry, err, diff)
		}
	}
}

func TestAWholeMessageIsTakenWhenTheServerFallsSilent(t *testing.T) {
	body, server := io.Pipe()
	defer body.Close()
	go func() { _, _ = io.WriteString(server, "data: {\"a\":\ndata: 1}") }()
	var got Event
	_ = (&Parser{Limit: 100, Lull: time.Millisecond}).Read(body, func(e Event) bool {
		got = e
		return false
	})
	if diff := cmp.Diff(Event{Name: "message", Data: []byte("{\"a\":\n1}"), Unended: true}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnEventIsBounded(t *testing.T) {
	for text, tooLong := range map[string]bool{
		"data: " + strings.Repeat("x", 100) + "\n\n": false,
		"data: " + strings.Repeat("x", 200):          true,
		strings.Repeat("data: x\n", 100):             true,
		strings.Repeat("data: x\n\n", 100):           false,
	} {
		err := (&Parser{Limit: 100, Lull: time.Hour}).Read(strings.NewReader(text), func(Event) bool { return true })
		if errors.Is(err, ErrTooLong) != tooLong {
			t.Errorf("%.20q gives %v", text, err)
		}
	}
}
