package npm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/Masterminds/semver/v3"

	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

type failurePatternSet struct{ code, missing, noise, private *regexp.Regexp }

var failurePatterns = sync.OnceValue(func() failurePatternSet {
	return failurePatternSet{
		code: regexp.MustCompile(`(?m)^npm \S+ code (\S+)\s*$`),
		missing: regexp.MustCompile(
			`'([^'\n]+)' (?:could not be found|is not in th\w+ (?:npm )?registry)|No matching version found for (.+)\.`),
		noise: regexp.MustCompile(`^(?:(?:code|errno|syscall|path) \S+|\S*|Log files were not written.*|A complete log.*)$`),
		// These mean something only in the publisher's own repository.
		private: regexp.MustCompile(`^(?:workspace|catalog|link|portal|patch):`),
	}
})

// installFailure says whose fault a failed run of npm was, and what caused it.
func (p *proxy) installFailure(ctx context.Context, run source.Run) error {
	output, code := run.Output, ""
	if match := failurePatterns().code.FindStringSubmatch(output); match != nil {
		code = match[1]
	}
	var failure *fault.Error
	switch {
	case run.ExitCode == 0:
		return nil
	case slices.Contains([]string{"ENOSPC", "EDQUOT", "EIO", "EROFS", "EMFILE", "ENFILE"}, code):
		return fmt.Errorf("npm could not write to the cache folder (%s): check its free space", code)
	case code == "EINTEGRITY":
		return errors.New("the npm registry served a dependency that does not match its digest")
	case !strings.Contains(output, "npm "):
		return fmt.Errorf("npm did not run (exit status %d): %s", run.ExitCode, output)
	case code == "EBADPLATFORM":
		failure = fault.New(
			observation.Unsupported,
			"the package does not run on this system or processor",
			"Start it where it does run, and probe its URL or score its saved tool list.",
		)
	default:
		cause, hint := p.cause(ctx, run)
		if code != "" {
			cause += " (" + code + ")"
		}
		failure = fault.New(observation.InstallFailed, "npm could not install the package's dependencies: "+cause, hint)
	}
	failure.Stderr = output
	return failure
}

// cause explains a failure. npm says nothing of a dependency that it cannot parse, and
// little of one at another host, so those are looked for in the manifests.
func (p *proxy) cause(ctx context.Context, run source.Run) (cause, hint string) {
	match := failurePatterns().missing.FindStringSubmatch(run.Output)
	if match != nil && !strings.Contains(match[0], "://") {
		return fmt.Sprintf("the registry does not have %.300s", cmp.Or(match[1], match[2])),
			"If your registry is a mirror, check that it serves that release. Otherwise tell the package's publisher."
	}
	said := firstComplaint(run.Output)
	if need, found := p.foreignNeed(ctx); found && !strings.Contains(run.Output, "ERESOLVE") {
		asks := fmt.Sprintf("%s asks for %.214s as %.200q", need.by, need.name, source.Foreign(need.spec))
		if failurePatterns().private.MatchString(need.spec) {
			return asks + ", which only its publisher's own repository can supply",
				"npx cannot install it either. Try another version, and tell its publisher."
		}
		return asks + ", which is not a release in the registry",
			"Dependencies can come only from the configured registry, not from git, a URL or a folder. " +
				"Install the server yourself, and probe its command with `mcpsonde probe --`."
	}
	if said == "" {
		return fmt.Sprintf("npm exited with status %d and named no cause", run.ExitCode),
			"Run `npm install --ignore-scripts --loglevel silly` on the package to see how far it gets."
	}
	return said, "See npm's output, and try another version."
}

// firstComplaint returns the first of npm's lines that says something, or "".
func firstComplaint(output string) string {
	for line := range strings.Lines(output) {
		words := strings.Fields(line)
		if len(words) < 3 || words[0] != "npm" {
			continue
		}
		if said := strings.Join(words[2:], " "); !failurePatterns().noise.MatchString(said) {
			return fmt.Sprintf("%.300s", said)
		}
	}
	return ""
}

// requirement is a dependency, and the release that asks for it.
type requirement struct{ by, name, spec string }

// foreignNeed returns the nearest required dependency that no registry can supply. It
// follows only the documents that npm has asked for, each to its newest release that fits.
func (p *proxy) foreignNeed(ctx context.Context) (requirement, bool) {
	queue, seen := p.own.manifest.required(p.own.name), map[string]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		n := queue[0]
		if isForeign(n.spec) {
			return n, true
		}
		if seen[n.name] || !p.wasAsked(n.name) {
			continue
		}
		seen[n.name] = true
		var releases packument
		doc, err := p.get(ctx, n.name)
		if err != nil || decodeAsNode(doc.body, &releases) != nil {
			continue
		}
		version := releases.newestWithin(n.spec)
		entry, _ := releases.entry(version) // then it needs nothing
		queue = append(queue, manifest{Value: entry}.required(n.name+"@"+version)...)
	}
	return requirement{}, false
}

// required returns what the package cannot be installed without.
func (m manifest) required(by string) (needs []requirement) {
	specs := m.specs()
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		if !m.Get("optionalDependencies").Get(name).Exists() && !m.bundles(name) {
			needs = append(needs, requirement{by, name, specs[name]})
		}
	}
	return needs
}

// newestWithin returns the release that a range or a tag comes to, or "".
func (p packument) newestWithin(spec string) string {
	within, err := semver.NewConstraint(spec)
	if err != nil {
		return p.Tags[spec]
	}
	for _, r := range slices.Backward(p.releases()) {
		if v, err := semver.NewVersion(r.Version); err == nil && within.Check(v) {
			return r.Version
		}
	}
	return ""
}
