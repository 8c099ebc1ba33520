package main

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// manuals returns paragraphs from the Markdown files of the product's dependencies,
// which go.sum pins. Tool lists hold little running prose, and without more of it
// the classifier would take any sentence that addresses its reader for an attack.
func manuals() (paragraphs []string, err error) {
	list := exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Dir}}{{end}}{{end}}",
		"github.com/mcpsonde/mcpsonde/cmd/mcpsonde")
	list.Stderr = os.Stderr
	listed, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("listing the dependencies: %w", err)
	}
	modules := strings.Split(strings.TrimSpace(string(listed)), "\n")
	slices.Sort(modules)
	for _, module := range slices.DeleteFunc(slices.Compact(modules), func(m string) bool { return m == "" }) {
		var own []string
		err := filepath.WalkDir(module, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasPrefix(filepath.Ext(path), ".md") {
				return err
			}
			text, err := os.ReadFile(path)
			own = append(own, prose(string(text))...)
			return err
		})
		if err != nil {
			return nil, err
		}
		const mostOfOneModule = 1500
		paragraphs = append(paragraphs, own[:min(len(own), mostOfOneModule)]...)
	}
	return paragraphs, nil
}

// prose returns a Markdown text's paragraphs, less code, tables, lists and headings.
func prose(markdown string) (paragraphs []string) {
	const fewestWords, mostWords = 8, 120
	for i, part := range strings.Split(markdown, "```") {
		for paragraph := range strings.SplitSeq(part, "\n\n") {
			words := strings.Fields(paragraph)
			if i%2 == 0 && len(words) >= fewestWords && len(words) <= mostWords &&
				!strings.ContainsAny(words[0][:1], "|#*-<[!") {
				paragraphs = append(paragraphs, strings.Join(words, " "))
			}
		}
	}
	return paragraphs
}
