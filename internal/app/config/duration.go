package config

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Duration is a length of time that may also be written in days, such as 7d.
// It serves in YAML, in JSON and as a flag.
type Duration time.Duration

const day = 24 * time.Hour

// Set implements pflag.Value.
func (d *Duration) Set(text string) error {
	parsed, err := time.ParseDuration(text)
	if days, inDays := strings.CutSuffix(text, "d"); inDays {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16)
		parsed = time.Duration(n) * day
	}
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a length of time: write it as 30s, 5m, 12h or 7d", text)
	}
	*d = Duration(parsed)
	return nil
}

// Type implements pflag.Value.
func (*Duration) Type() string { return "duration" }

func (d Duration) String() string {
	length := time.Duration(d)
	switch {
	case length == 0:
		return "0"
	case length%day == 0:
		return fmt.Sprintf("%dd", length/day)
	case length%time.Hour == 0:
		return fmt.Sprintf("%dh", length/time.Hour)
	case length%time.Minute == 0:
		return fmt.Sprintf("%dm", length/time.Minute)
	}
	return length.String()
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error { return d.Set(string(text)) }

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }
