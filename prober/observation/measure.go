package observation

// Measure returns how deeply JSON nests and about how many values it holds,
// without parsing it. A parsed value takes far more memory than its text, so
// this is what a limit is checked by.
func Measure(data []byte) (depth, values int) {
	open, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			open++
			depth, values = max(depth, open), values+1
		case c == '}' || c == ']':
			open--
		case c == ',':
			values++
		}
	}
	return depth, values
}
