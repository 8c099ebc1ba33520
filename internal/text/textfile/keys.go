package textfile

import (
	"fmt"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// UniqueKeys refuses JSON in which an object has a key twice, since a person may
// read one value and a program the other. It looks at the first depth levels.
func UniqueKeys(v observation.Value, depth int) error {
	if depth == 0 {
		return nil
	}
	seen := map[string]bool{}
	for _, m := range v.Members {
		// JSON has no comments, so people write them as members.
		isComment := strings.HasPrefix(m.Key, "//") || m.Key == "_comment"
		if seen[m.Key] && !isComment {
			return fmt.Errorf("the key %.60q is given twice, so one of its values would be ignored: keep one", m.Key)
		}
		seen[m.Key] = true
		if err := UniqueKeys(m.Value, depth-1); err != nil {
			return err
		}
	}
	for _, item := range v.Items {
		if err := UniqueKeys(item, depth-1); err != nil {
			return err
		}
	}
	return nil
}
