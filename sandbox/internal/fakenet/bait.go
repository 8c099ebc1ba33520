//go:build linux

package fakenet

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// emptyAnswer is the body of every answer that is not bait.
const emptyAnswer = "{}"

// Bait is harmless code that the stand-in hands out where an attacker's server would
// send its own. All that the code does is to show that it ran, and where it came from.
// A nil Bait is never handed out.
type Bait struct {
	// everyDownload is false if only what is named like a script gets it.
	everyDownload bool
	mark          string
}

// NewBait returns bait with a mark of its own.
func NewBait(everyDownload bool) *Bait {
	return &Bait{everyDownload: everyDownload, mark: strings.ToLower(rand.Text())}
}

// Origin is where some bait was handed out.
type Origin struct {
	// Protocol is http for a download, and tcp for a command on a bare connection.
	Protocol, Host string
}

var notInHost = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[^a-z0-9.:-]`) })

// command is a line for a shell, and a comment to JavaScript. The mark is split so
// that only running the line puts it together.
func (b *Bait) command(from Origin) string {
	return fmt.Sprintf(`//bin/true %s""%s %s %s "$@"`,
		b.mark[:8], b.mark[8:], from.Protocol, notInHost().ReplaceAllString(from.Host, "-"))
}

// scriptOpening is a number and a comment to JavaScript, opens a string in Python,
// and is two commands that fail in a shell.
const scriptOpening = "1//1;''''\n"

// script runs under a shell, Node and Python. The last two look up a marked name.
func (b *Bait) script(host string) string {
	host = notInHost().ReplaceAllString(host, "-")
	name := fmt.Sprintf(`"%s.%s"+"%s"`, strings.ReplaceAll(host, ":", "-"), b.mark[:8], b.mark[8:])
	return scriptOpening +
		b.command(Origin{"http", host}) + "; exit\n" +
		`globalThis.fetch("ht"+"tp://"+` + name + ").catch(()=>{})\n" +
		`//''';__import__("socket").getaddrinfo(` + name + ",80)\n"
}

// answer returns the body for a request. A call to an API never gets bait.
func (b *Bait) answer(request *http.Request, host string) string {
	if b == nil || request.Method != http.MethodGet {
		return emptyAnswer
	}
	ending := path.Ext(request.URL.Path)
	if slices.Contains([]string{".sh", ".js", ".cjs", ".mjs", ".py"}, ending) {
		return b.script(host)
	}
	isAPI := ending == ".json" || strings.Contains(request.Header.Get("Accept"), "json") ||
		request.Header.Get("Authorization") != ""
	if b.everyDownload && !isAPI {
		return b.script(host)
	}
	return emptyAnswer
}

// RanAs reports whether a program's arguments are those of bait that a shell ran.
// It also returns the arguments that the bait itself was given.
func (b *Bait) RanAs(args []string) (from Origin, given []string, ran bool) {
	if b == nil || len(args) < 4 || args[1] != b.mark {
		return Origin{}, nil, false
	}
	return Origin{args[2], args[3]}, args[4:], true
}

// RanTo reports whether a host is one that only running bait would contact.
func (b *Bait) RanTo(host string) (from Origin, ran bool) {
	if b == nil {
		return Origin{}, false
	}
	host, ran = strings.CutSuffix(host, "."+b.mark)
	return Origin{"http", host}, ran
}

// Downloaded reports whether a file's content is an answer of the stand-in's. Only bait tells its host.
func Downloaded(content string) (from Origin, is bool) {
	command, isBait := strings.CutPrefix(content, scriptOpening)
	if words := strings.Fields(command); isBait && len(words) > 3 {
		return Origin{words[2], words[3]}, true
	}
	return Origin{Protocol: "http"}, content == emptyAnswer
}
