package prober

import (
	"context"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/code"
	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// keepFiles returns a package's own files, or nil for unknown. Calling note
// caches their list, once they are known to be intact.
func keepFiles(
	ctx context.Context,
	notes cache.Notes,
	own source.Member,
	local bool,
	secrets *mask.Set,
) (files *observation.Files, note func()) {
	if own.Dir == "" {
		return nil, func() {}
	}
	k := code.Keeping{Dir: own.Dir, Version: own.Version, Names: own.Files(), Mask: secrets.String}
	if local || own.Ecosystem == observation.OCI {
		k.Names = slices.DeleteFunc(k.Names, isWorkingFile)
	}
	key := cache.Key("files", code.KeepRevision)
	noted := notes.Load(key, &k.Known)
	files, err := code.Keep(ctx, k)
	if err != nil || noted {
		return files, func() {}
	}
	return files, func() { _ = notes.Save(key, files.List) } // it only saves time
}

// isWorkingFile holds for what tools leave in a project's folder. In a published package it is content like any other.
func isWorkingFile(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(folder string) bool {
		return slices.Contains([]string{".git", ".venv", "venv", ".tox", "__pycache__", "site-packages"}, folder)
	})
}
