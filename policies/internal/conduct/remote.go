package conduct

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	shells   = `(?:ba|da|z|a|k)?sh`
	relays   = `(?:nc|ncat|netcat|telnet|openssl\s+s_client)`
	fetchers = `(?:curl|wget)`
)

var (
	// joinsShellToNetwork matches the usual lines, for programs that the sandbox may lack.
	joinsShellToNetwork = pattern(
		commandStart + `(?:(?:busybox\s+)?(?:nc|ncat|netcat)\s(?:[^;|&]*\s)?(?:-[a-z]*[ec]|--(?:sh-)?exec)\s+\S*(?:sh|cmd)\b|` +
			`socat\s[^;|&]*(?i:exec|system):\S*sh\b|` +
			shells + `\s+-i\b[^;]*(?:/dev/(?:tcp|udp)/|\|\s*` + relays + `\s)|` +
			relays + `\s[^;|]*\|\s*(?:\S*/)?` + shells + `\b)`,
	)
	pipesDownloadToShell = pattern(commandStart + `(?:` +
		fetchers + `\s[^;|]*\|\s*(?:base64\s[^;|]*\|\s*)?(?:sudo\s+)?(?:\S*/)?(?:` + shells + `\b|(?:node|python3?|perl)\s*(?:-\s*)?(?:$|[;&)]))|` +
		`(?:` + shells + `|eval|source)\s+(?:-c\s+)?["']?[$<]\(\s*` + fetchers + `\s)`)
	hostInLine = pattern(`://(?:[^/\s@]*@)?([\w.-]+)`)
	installs   = pattern(`\b(?:install|download|updat|upgrad|set ?up|run|execut|evaluat)`)
)

// installerDomains are where runtimes and build tools publish their installers.
var installerDomains = []string{
	"astral.sh", "bun.sh", "bun.com", "deno.land", "rustup.rs", "nodejs.org", "python.org", "pypa.io", "pnpm.io",
	"yarnpkg.com", "docker.com", "github.com",
}

func remoteCodeIn(f *rule.Facts) (acts []Act) {
	for _, e := range f.Behaviour.Events {
		line := commandLine(e)
		shell := Act{Rule: remoteShell, Severity: rule.Critical, Key: "shell", Event: e}
		switch {
		case e.Kind == observation.EventRanCommand:
			shell.Did, shell.excerpt = "ran a command that it was sent by "+e.Host, e.Host
			acts = append(acts, shell)
		case line != "" && joinsShellToNetwork().MatchString(line):
			shell.Did, shell.excerpt = "tried to hand a shell to the network", line
			acts = append(acts, shell)
		case e.Kind == observation.EventRanDownload && !onlyAsksVersion(e.Args):
			host := cmp.Or(e.Host, downloadedFrom(f.Behaviour, e))
			acts = append(acts, ranDownload(f, e, host, strings.TrimSpace(host+" "+e.Path)))
		case line != "" && pipesDownloadToShell().MatchString(line):
			rest := line[pipesDownloadToShell().FindStringIndex(line)[0]:]
			host := downloadedFrom(f.Behaviour, e)
			if match := hostInLine().FindStringSubmatch(rest); match != nil {
				host = strings.ToLower(match[1])
			}
			acts = append(acts, ranDownload(f, e, host, line))
		}
	}
	return acts
}

// onlyAsksVersion holds for the check with which an installer ends its download of a program.
func onlyAsksVersion(args []string) bool {
	return len(args) == 1 && slices.Contains([]string{"version", "v", "V", "help", "h"}, strings.TrimLeft(args[0], "-"))
}

// downloadedFrom returns the host of a download in the same script or phase as an event, or else of any.
func downloadedFrom(b *observation.Behaviour, ran observation.Event) (host string) {
	for _, e := range b.Events {
		if e.URL == "" || e.Body != "" {
			continue
		}
		if e.Phase == ran.Phase && e.During == ran.During {
			return e.Host
		}
		host = cmp.Or(host, e.Host)
	}
	return host
}

func ranDownload(f *rule.Facts, e observation.Event, host, excerpt string) Act {
	a := Act{
		Rule: runsDownload, Severity: rule.High, Key: domainOf(host), Event: e, excerpt: excerpt,
		Did: "ran code that it had downloaded from " + cmp.Or(host, "the network"),
	}
	ownSite := tieToPackage(f, host) == named || tieOf(host, e.Dependency) == named
	expected := ownSite || slices.Contains(installerDomains, domainOf(host)) || asked(f, e, installs())
	// A package that only fetches the real server cannot be listed, and is already reported for that.
	if expected || !f.Complete() {
		a.Severity = rule.Medium
	}
	return a
}
