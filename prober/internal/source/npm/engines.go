package npm

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// How much npm minds each fault of a release. One that has both is shunned most.
const (
	deprecated  = 1
	otherEngine = 2
)

// ReleasesOnHost lists a package's releases, ranked as npm ranks them with this host's Node.
func (s *Source) ReleasesOnHost(ctx context.Context, name string) (source.Releases, error) {
	p, err := s.lookUp(ctx, name)
	if err != nil {
		return source.Releases{}, err
	}
	list := source.Releases{All: p.releases(), Latest: p.latest(), Shunned: map[string]int{}}
	node, _ := s.Toolchain(ctx, s.Node) // with no Node, no release is ruled out
	npm := npmVersion(node)
	for version, document := range p.Versions {
		var entry struct {
			Engines    observation.Value `json:"engines"`
			Deprecated observation.Value `json:"deprecated"`
		}
		_ = decodeAsNode(document, &entry) // then it asks for nothing
		if entry.Deprecated.Str() != "" || entry.Deprecated.BoolOr(false) {
			list.Shunned[version] += deprecated
		}
		engines := entry.Engines.LastOfRepeats()
		if !satisfies(node.Version, engines.Get("node").Str()) || !satisfies(npm, engines.Get("npm").Str()) {
			list.Shunned[version] += otherEngine
		}
	}
	return list, nil
}

// npmVersion returns that of the npm beside a Node, or "".
func npmVersion(node source.Toolchain) string {
	script, err := filepath.EvalSymlinks(filepath.Join(node.Prefix, "bin", "npm"))
	if err != nil || node.Prefix == "" {
		return ""
	}
	m, _ := readManifest(os.DirFS(filepath.Join(script, "../.."))) // then it has no version
	return m.Get("version").Str()
}

// satisfies holds if the version or the range is unknown. As for npm, nothing is within a range that it cannot read.
func satisfies(version, wanted string) bool {
	have, err := semver.NewVersion(version)
	if err != nil || strings.TrimSpace(wanted) == "" {
		return true
	}
	allowed, err := semver.NewConstraint(wanted)
	if err != nil || strings.Contains(wanted, ",") {
		return false
	}
	allowed.IncludePrerelease = true
	return allowed.Check(have)
}
