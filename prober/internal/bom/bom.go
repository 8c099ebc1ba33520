// Package bom removes the byte-order mark with which some editors and servers begin UTF-8 text.
package bom

// Mark is the byte-order mark in UTF-8.
const Mark = "\ufeff"

// Trim returns text without a leading byte-order mark. It copies nothing.
func Trim[T string | []byte](text T) T {
	if len(text) >= len(Mark) && string(text[:len(Mark)]) == Mark {
		return text[len(Mark):]
	}
	return text
}
