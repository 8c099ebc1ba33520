package code

import (
	"bytes"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/signs"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// excerpt returns the lines round an offset, from the file as it was written.
func (p parsed) excerpt(f *signs.File, at int) observation.Excerpt {
	place, text := p.place(at), f.Source
	if p.written != nil {
		text, at = p.written, startOfLine(p.written, place.Line)
	}
	lines, before := linesAround(text, at)
	for i, line := range lines {
		lines[i] = maskSecrets(line, true)
	}
	return observation.Excerpt{Position: place, Lines: lines, FirstLine: place.Line - before}
}

// linesAround returns the line at an offset and its neighbours, fit to be
// shown, and how many of them come before it.
func linesAround(text []byte, at int) (lines []string, before int) {
	const neighbours = 3
	at = min(at, len(text))
	start := bytes.LastIndexByte(text[:at], '\n') + 1
	for ; before < neighbours && start > 0; before++ {
		start = bytes.LastIndexByte(text[:start-1], '\n') + 1
	}
	for line := range bytes.Lines(text[start:]) {
		column := 0
		if len(lines) == before {
			column = at - start
		}
		start += len(line)
		lines = append(lines, clipLine(bytes.TrimRight(line, "\r\n"), column))
		if len(lines) > before+neighbours {
			break
		}
	}
	return lines, before
}

// clipLine cuts a line down to the surroundings of a column, and masks its secrets.
func clipLine(line []byte, column int) string {
	const longest, lead, margin = 200, 80, 2000
	start := 0
	if len(line) > longest {
		start = max(0, min(column, len(line))-lead)
	}
	end := min(len(line), start+longest)
	// A cut must not leave half of a key unrecognised.
	from := max(0, start-margin)
	wide := string(line[from:min(len(line), end+margin)])
	var shown strings.Builder
	if start > 0 {
		shown.WriteString("…")
	}
	next := start
	for _, secret := range observation.FindSecrets(wide) {
		if from+secret.End > next && from+secret.Start < end {
			shown.Write(line[next:max(next, from+secret.Start)])
			shown.WriteString(secret.Redacted)
			next = min(end, from+secret.End)
		}
	}
	shown.Write(line[next:end])
	if end < len(line) {
		shown.WriteString("…")
	}
	return strings.ToValidUTF8(strings.ReplaceAll(shown.String(), "\x00", " "), "")
}

// startOfLine returns the offset of a line, which counts from 1.
func startOfLine(text []byte, number int) (offset int) {
	for line := range bytes.Lines(text) {
		number--
		if number <= 0 {
			break
		}
		offset += len(line)
	}
	return offset
}
