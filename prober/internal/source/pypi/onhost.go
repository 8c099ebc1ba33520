package pypi

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// ReleasesOnHost lists a package's releases, with those that uv or pip passes over for
// the Python that it starts with. asked is the one that its command names, or "".
func (s *Source) ReleasesOnHost(
	ctx context.Context,
	name string,
	pip bool,
	asked string,
) (list source.Releases, err error) {
	p, latest, err := s.lookUp(ctx, name, "")
	if err != nil {
		return list, err
	}
	list.Latest, list.Shunned = latest.version.String(), map[string]int{}
	python := s.launchersPython(ctx, pip, asked)
	for _, r := range slices.DeleteFunc(p, release.yanked) {
		list.All = append(list.All, observation.Release{Version: r.version.String()})
		if !pip {
			r = r.withoutUpperBounds()
		}
		if python != "" && len(r.contenders(python)) == 0 {
			list.Shunned[r.version.String()] = 1
		}
	}
	return list, nil
}

// launchersPython returns the version of Python that uvx or pipx would resolve for, or "" if there is none.
func (s *Source) launchersPython(ctx context.Context, pip bool, asked string) string {
	if match := regexp.MustCompile(`(3\.\d+)(\.\d+)?`).FindStringSubmatch(asked); match != nil {
		return match[1] + cmp.Or(match[2], ".99")
	}
	python := s.Python
	if !pip && !python.Named() {
		// uv prefers one that it has installed itself to the one in PATH.
		if found, err := source.Ask(ctx, cmp.Or(s.UV, "uv"), "python", "find", "--system"); err == nil {
			python = source.Python(found, "")
		}
	}
	t, _ := s.Toolchain(ctx, python) // then it has no version
	return t.Version
}

// withoutUpperBounds returns the release as uv sees it, which heeds only the oldest Python that a file allows.
func (r release) withoutUpperBounds() release {
	r.files = slices.Clone(r.files)
	for i, f := range r.files {
		var kept []string
		for clause := range strings.SplitSeq(strings.ReplaceAll(f.RequiresPython, " ", ""), ",") {
			if strings.HasPrefix(clause, ">") {
				kept = append(kept, clause)
			} else if strings.HasPrefix(clause, "~=") || strings.HasPrefix(clause, "==") {
				kept = append(kept, ">="+strings.Trim(clause, "~=.*"))
			}
		}
		r.files[i].RequiresPython = strings.Join(kept, ",")
	}
	return r
}
