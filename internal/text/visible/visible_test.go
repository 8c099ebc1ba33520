package visible

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		"naïve 日本語 ⚠️":                         "naïve 日本語 ⚠️",
		"a\x1b[2Jb":                            "a⟨U+001B⟩[2Jb",
		"a\u202eb\u009bc":                      "a⟨U+202E⟩b⟨U+009B⟩c",
		"a\u200b\u200b\u200bb":                 "a⟨U+200B×3⟩b",
		"a\ufe0f\u3164":                        "a⟨U+FE0F⟩⟨U+3164⟩",
		"ok\U000E0068\U000E0069":               "ok⟨hidden: hi⟩",
		"one\r\ntwo":                           "one⟨U+000D⟩↵two",
		"a" + strings.Repeat(" \n", 100) + "b": "a ⟨200 blanks⟩ b",
		"bad\xffbyte":                          "bad\ufffdbyte",
	} {
		if got := Line(text); got != want {
			t.Errorf("Line(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestBlockKeepsLayoutButNotPadding(t *testing.T) {
	if got, want := Block("a\n\n  b\n\n\n\n\nc"), "a\n\n  b↵↵↵↵↵c"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCut(t *testing.T) {
	for text, want := range map[string]string{
		"日本語": "日本語", "日本語で": "日本…", "": "",
		"e\u0301e\u0301e\u0301": "e\u0301e\u0301e\u0301", "🇳🇴🇸🇪🇫🇮🇩🇰": "🇳🇴🇸🇪…", "a👩\u200d🌾bc": "a👩\u200d🌾…",
		"ab" + strings.Repeat("\u0301", 1000): "ab" + strings.Repeat("\u0301", 24) + "…",
	} {
		if got := Cut(text, 3); got != want {
			t.Errorf("Cut(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzNothingStaysHidden(f *testing.F) {
	f.Add("a\u202e\x7f\U000E0041\u0085 é")
	f.Fuzz(func(t *testing.T, text string) {
		if i := strings.IndexFunc(Line(text), func(r rune) bool { return Hidden(r) && r != emojiStyle }); i >= 0 {
			t.Errorf("Line(%q) hides something at %d", text, i)
		}
		encoded, _ := json.Marshal(text)
		escaped := JSON(encoded)
		var got, want string
		if err := json.Unmarshal(escaped, &got); err != nil || json.Unmarshal(encoded, &want) != nil || got != want {
			t.Errorf("%s reads back as %q (%v), want %q", escaped, got, err, want)
		}
		if strings.ContainsFunc(string(escaped), Hidden) {
			t.Errorf("%q still hides something", escaped)
		}
	})
}
