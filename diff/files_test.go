package diff

import (
	"fmt"
	"slices"
	"testing"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func withFiles(pathsAndDigests ...string) *observation.Observation {
	o := &observation.Observation{Files: &observation.Files{}}
	for pair := range slices.Chunk(pathsAndDigests, 2) {
		o.Files.List = append(o.Files.List, observation.File{Path: pair[0], Digest: pair[1]})
	}
	return o
}

func TestFilesAreFollowedAcrossNames(t *testing.T) {
	before := withFiles("a-1.0.dist-info/WHEEL", "1", "chunk-5KQ2ZT7A.js", "2", "test.js", "3", "tool-settings.js", "4")
	after := withFiles("a-1.1.dist-info/WHEEL", "1", "chunk-B7XW01QQ.js", "5", "index.js", "3", "tool-commands.js", "6")
	var got []string
	for _, c := range Files(before, after) {
		got = append(got, fmt.Sprint(c.Kind, " ", c.Path(), " ", c.OnlyVersions()))
	}
	want := []string{
		"renamed a-1.1.dist-info/WHEEL true", "renamed chunk-B7XW01QQ.js false", "renamed index.js false",
		"added tool-commands.js false", "removed tool-settings.js false",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestWhatEarlierEvidenceLacksIsNoChange(t *testing.T) {
	before := &observation.Observation{Package: &observation.Package{Resolved: true}}
	after := withFiles("index.js", "1")
	after.Examination = observation.CurrentExamination
	after.Package = &observation.Package{
		Resolved: true, Others: []observation.Other{{Kind: observation.OtherPlatform, Name: "mac", Version: "1.0.0"}},
	}
	if files, dependencies := Files(before, after), Dependencies(before, after); files != nil || dependencies != nil {
		t.Errorf("got %+v and %+v", files, dependencies)
	}
	before.Examination = after.Examination
	if got := Dependencies(before, after); len(got) != 1 || got[0].Status != Added {
		t.Errorf("between like probes, got %+v", got)
	}
}
