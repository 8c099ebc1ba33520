package render

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/policies"
)

// groundOf says what one tool's capability rests on.
func groundOf(g policies.Ground) string {
	var parts []string
	for i, names := range [][]string{g.Stated, g.Parameters, g.Code} {
		if len(names) > 0 {
			parts = append(parts, []string{"stated in its ", "through ", "in the code at "}[i]+strings.Join(names, ", "))
		}
	}
	return g.Tool + ": " + strings.Join(parts, "; ")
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
