package observation

import (
	"fmt"
	"strings"
)

// CheckRepeats returns an error if a key is repeated so that it hides something.
// Clients disagree on which of two values they take, and some ignore case, so
// whichever was judged, a user might be shown the other.
//
// A repeat with the same value hides nothing. Neither does a repeated text or
// number within a list's item, since the rules read every one, unless it is the item's name.
func (v Value) CheckRepeats() error { return checkRepeats(v, nil, outsideItems) }

// level is where a value lies in relation to the items of a list.
type level int

const (
	outsideItems level = iota
	atItem
	// Within an item, keys are the names of parameters, which may differ by case alone.
	withinItem
)

// checkRepeats is given the keys that lead to v, for the error to name.
func checkRepeats(v Value, keys []string, at level) error {
	for _, item := range v.Items {
		if err := checkRepeats(item, keys, min(at+1, withinItem)); err != nil {
			return err
		}
	}
	below := at
	if at == atItem {
		below = withinItem
	}
	seen := make(map[string]Value, len(v.Members))
	for _, m := range v.Members {
		key := m.Key
		if at != withinItem {
			key = strings.ToLower(strings.ToUpper(key)) // upper case first, as "ſ" folds to "s"
		}
		path := append(keys, m.Key)
		if earlier, repeated := seen[key]; repeated && hides(key, earlier, m.Value, at) {
			return fmt.Errorf("the key %.200q is a duplicate with another value, and clients differ in which they take",
				strings.Join(path, "."))
		}
		seen[key] = m.Value
		if err := checkRepeats(m.Value, path, below); err != nil {
			return err
		}
	}
	return nil
}

func hides(key string, earlier, later Value, at level) bool {
	scalars := earlier.Type < Array && later.Type < Array
	namesItem := at == atItem && (key == "name" || key == "uri" || key == "uritemplate")
	if scalars && at != outsideItems && !namesItem {
		return false
	}
	return earlier.Canonical().String() != later.Canonical().String()
}

// LastOfRepeats returns v as JavaScript reads it: a repeated key keeps its first place and its last value.
func (v Value) LastOfRepeats() Value {
	plain := Value{Type: v.Type, Text: v.Text}
	for _, item := range v.Items {
		plain.Items = append(plain.Items, item.LastOfRepeats())
	}
	places := make(map[string]int, len(v.Members))
	for _, m := range v.Members {
		m.Value = m.Value.LastOfRepeats()
		if place, repeated := places[m.Key]; repeated {
			plain.Members[place] = m
			continue
		}
		places[m.Key] = len(plain.Members)
		plain.Members = append(plain.Members, m)
	}
	return plain
}
