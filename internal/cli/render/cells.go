package render

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/policies"
)

// groundOf says what one tool's capability rests on.
func groundOf(g policies.Ground) string {
	var parts []string
	add := func(how string, names []string) {
		if len(names) > 0 {
			parts = append(parts, how+strings.Join(names, ", "))
		}
	}
	add("stated in its ", g.Stated)
	add("through ", g.Parameters)
	add("in the code at ", g.Code)
	return g.Tool + ": " + strings.Join(parts, "; ")
}

// OrDash returns the cell for a value that may be missing.
func OrDash[S ~string](value *S) string {
	if value == nil {
		return "-"
	}
	return string(*value)
}

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

func gradeOf(grade *string, score *int) string {
	if grade == nil || score == nil {
		return "-"
	}
	return fmt.Sprintf("%s %d", *grade, *score)
}

func scoreOf(score *int) string {
	if score == nil {
		return "-"
	}
	return strconv.Itoa(*score)
}

func waiverNote(w *policies.Waiver) string {
	note := "waived by " + w.By
	if !w.Until.IsZero() {
		note += " until " + phrase.End(w.Until)
	}
	return note + ": " + w.Reason
}

func placeOf(c diff.Change) string {
	if len(c.Also) > 0 {
		return fmt.Sprintf("%s and %s", c.Path, phrase.Count(len(c.Also), "other place"))
	}
	return string(c.Path)
}
