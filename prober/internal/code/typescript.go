package code

import (
	"encoding/json"
	"errors"
	"path"
	"strings"

	"github.com/evanw/esbuild/pkg/api"
)

// readTypeScript strips the types and reads the JavaScript that is left.
func readTypeScript(name string, source []byte, to *findings) ([]string, error) {
	stripped, err := stripTypes(name, source, to)
	if err != nil {
		return nil, err
	}
	return readJavaScript(name, stripped, to)
}

// stripTypes returns the JavaScript in a file, and makes that the current file.
func stripTypes(name string, source []byte, to *findings) ([]byte, error) {
	if !shallowEnough(source) {
		return nil, errTooDeep
	}
	loader := api.LoaderTS
	if strings.HasSuffix(path.Ext(name), "x") {
		loader = api.LoaderTSX
	}
	result := api.Transform(string(source), api.TransformOptions{
		Loader: loader, Sourcemap: api.SourceMapExternal, SourcesContent: api.SourcesContentExclude,
		LogLevel:    api.LogLevelSilent,
		TsconfigRaw: `{"compilerOptions": {"experimentalDecorators": true}}`,
	})
	if len(result.Errors) > 0 {
		return nil, errors.New(result.Errors[0].Text)
	}
	var sourceMap struct{ Mappings string }
	if err := json.Unmarshal(result.Map, &sourceMap); err != nil {
		return nil, err
	}
	lines := originalLines(sourceMap.Mappings)
	to.in(to.file, result.Code).originalLine = func(line int) int { return lines[min(line, len(lines)-1)] }
	return result.Code, nil
}

// shallowEnough guards esbuild, which recurses without limit and would end the
// process by overflowing its stack. Each level takes a sign or a keyword, so
// counting them bounds the depth whatever stands in strings and comments.
func shallowEnough(source []byte) bool {
	const largest, mostOperators = 192 << 10, 20000
	operators := 0
	for _, c := range source {
		if strings.IndexByte("([{<!~+-*/%&|^?:.=,`", c) >= 0 {
			operators++
		}
	}
	return len(source) <= largest && operators <= mostOperators
}

// originalLines gives, for each generated line, the source line on which it
// starts. Both count from 0.
func originalLines(mappings string) []int {
	const digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
	const lineField, more = 2, 32
	var lines []int
	current := 0
	for group := range strings.SplitSeq(mappings, ";") {
		previous, first := current, current
		for segment := range strings.SplitSeq(group, ",") {
			field, number, shift := 0, 0, 0
			for i := range len(segment) {
				digit := strings.IndexByte(digits, segment[i])
				number |= (digit % more) << shift
				shift += 5
				if digit >= more {
					continue
				}
				if field == lineField {
					// The lowest bit is the sign.
					if number&1 == 0 {
						current += number >> 1
					} else {
						current -= number >> 1
					}
				}
				field, number, shift = field+1, 0, 0
			}
			// An indented line opens with a segment that only repeats the place before it.
			if first == previous {
				first = current
			}
		}
		lines = append(lines, first)
	}
	return lines
}
