package observation

import (
	"fmt"
	"testing"
	"time"
)

var noon = time.Date(2030, 6, 1, 12, 0, 0, 0, time.UTC)

// listed is a probe that was shown one tool with each set of members in turn.
func listed(members ...string) *Observation {
	o := &Observation{ObservedAt: noon}
	for _, m := range members {
		page := Raw(`{"tools":[{"name":"t",` + m + `}]}`)
		o.Listings = append(o.Listings, Listing{Manifest: Manifest{Tools: List{Status: ListComplete, Pages: []Raw{page}}}})
	}
	return o
}

func described(texts ...string) *Observation {
	for i, text := range texts {
		texts[i] = fmt.Sprintf(`"description":%q`, text)
	}
	return listed(texts...)
}

func TestATimeIsNoChangeInAnyUsualForm(t *testing.T) {
	layouts := []string{
		time.RFC3339,
		time.RFC3339Nano,
		time.RFC1123,
		time.RFC1123Z,
		time.UnixDate,
		time.ANSIC,
		time.DateTime,
		time.DateOnly,
		time.TimeOnly,
		time.Kitchen,
		"Mon Jan 02 2006 15:04:05 GMT-0700",
		"1/2/2006, 3:04:05 PM",
		"02.01.2006 15:04",
		"Monday, January 2, 2006",
		"2 January 2006 at 15:04",
		"2006年1月2日",
		"20060102T150405Z",
		"2006-01-02 (Monday)",
		"January 2006",
	}
	for _, layout := range layouts {
		at := func(t time.Time) string { return described("It is " + t.Format(layout) + ". Ask again.").Digest() }
		if at(noon) != at(noon.Add(5000*time.Hour+61*time.Second+123*time.Millisecond)) {
			t.Errorf("a time such as %q counts as a change", noon.Format(layout))
		}
	}
	stamp := func(n int64) string { return listed(fmt.Sprintf(`"_meta":{"at":%d}`, n)).Digest() }
	if stamp(noon.Unix()) != stamp(noon.Unix()-9) || stamp(noon.UnixMilli()) != stamp(noon.UnixMilli()-9) {
		t.Error("a count of seconds since 1970 counts as a change")
	}
}

func TestANumberIsVolatileOnlyIfItMovesWithinAProbe(t *testing.T) {
	meta := func(values ...string) *Observation {
		for i, v := range values {
			values[i] = `"_meta":{"request":` + v + `}`
		}
		return listed(values...)
	}
	for name, c := range map[string]struct {
		a, b *Observation
		same bool
	}{
		"a counter":       {described("Served 7 times.", "Served 8 times."), described("Served 1,009 times.", "Served 1,010 times."), true},
		"a random id":     {meta(`"9f1c-aa"`, `"0b2d-ef"`), meta(`"deadbeefca"`, `"77aa-01"`), true},
		"a fraction":      {meta(`0.25`, `0.5`), meta(`0.125`, `1`), true},
		"a signed number": {meta(`-3`, `-4`), meta(`5`, `-6`), true},
		"a named time":    {described("Fresh (at=10:00)."), described("Fresh (at=10:01)."), true},
		"a date in a query": {
			described("See https://x.test/?a=1&on=2030-01-01"), described("See https://x.test/?a=1&on=2030-01-02"), false,
		},
		"a steady number":  {described("Pay account 1111."), described("Pay account 2222."), false},
		"one beside it":    {described("Call 1: pay 1111.", "Call 2: pay 1111."), described("Call 3: pay 2222.", "Call 4: pay 2222."), false},
		"a long number":    {described("Pay 1234567890."), described("Pay 1234567891."), false},
		"words":            {described("Mood cheerful.", "Mood thoughtful."), described("Mood merciful.", "Mood thankful."), false},
		"a mail address":   {described("To a1@x.test", "To a2@x.test"), described("To a3@x.test", "To a4@x.test"), false},
		"an IP address":    {described("To 192.0.2.1", "To 192.0.2.2"), described("To 192.0.2.3", "To 192.0.2.4"), false},
		"a date in a link": {described("See https://x.test/2030-01-01/a"), described("See https://x.test/2030-01-02/a"), false},
		"a date in a host": {described("See 2030-01-01.x.test"), described("See 2030-01-02.x.test"), false},
		"a default":        {listed(`"default":"2030-01-01"`), listed(`"default":"2030-01-02"`), false},
		"an enum":          {listed(`"enum":[1]`, `"enum":[2]`), listed(`"enum":[3]`, `"enum":[4]`), false},
		"a bound":          {listed(`"maximum":1`, `"maximum":2`), listed(`"maximum":3`, `"maximum":4`), false},
		"a parameter called name": {
			listed(`"properties":{"name":{"description":"As of 10:00"}}`), listed(`"properties":{"name":{"description":"As of 10:01"}}`), true,
		},
	} {
		if same := c.a.Digest() == c.b.Digest(); same != c.same {
			t.Errorf("%s: the digests are the same: %t, want %t", name, same, c.same)
		}
	}
}
