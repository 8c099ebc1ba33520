package prober

import (
	"cmp"
	"time"
)

// Limits bounds what a server or package can make a probe do. A zero field
// takes its default. A failure names a limit as its YAML key does.
type Limits struct {
	MessageBytes      int64 `yaml:"message_bytes"`
	ConversationBytes int64 `yaml:"conversation_bytes"`
	// Pages and Items apply to each list.
	Pages int `yaml:"pages"`
	Items int `yaml:"items"`
	// Depth is how deeply JSON may nest.
	Depth int `yaml:"depth"`
	// Values bounds the JSON values in a server's lists, each of which takes far
	// more memory than its text.
	Values int `yaml:"values"`
	// Listen is how long a deep probe waits for a server to change its lists, if
	// the server says that it may.
	Listen time.Duration `yaml:"listen"`
	// Timeout covers booting and listing, every attempt included.
	Timeout        time.Duration `yaml:"timeout"`
	InstallTimeout time.Duration `yaml:"install_timeout"`
	MemoryBytes    int64         `yaml:"memory_bytes"`
	Processes      int           `yaml:"processes"`
	// UnpackedBytes and Files apply to a package, and to its installed tree.
	UnpackedBytes int64 `yaml:"unpacked_bytes"`
	Files         int   `yaml:"files"`
	// RequestsPerSecond is the steady rate allowed towards any one host.
	RequestsPerSecond int `yaml:"requests_per_second"`
}

// DefaultLimits returns the limits that apply unless others are set.
func DefaultLimits() Limits { return Limits{}.withDefaults() }

func (l Limits) withDefaults() Limits {
	return Limits{
		MessageBytes:      cmp.Or(l.MessageBytes, 16<<20),
		ConversationBytes: cmp.Or(l.ConversationBytes, 64<<20),
		Pages:             cmp.Or(l.Pages, 1000),
		Items:             cmp.Or(l.Items, 10_000),
		Depth:             cmp.Or(l.Depth, 200),
		Values:            cmp.Or(l.Values, 1_000_000),
		Listen:            cmp.Or(l.Listen, 3*time.Second),
		Timeout:           cmp.Or(l.Timeout, 30*time.Second),
		InstallTimeout:    cmp.Or(l.InstallTimeout, 5*time.Minute),
		MemoryBytes:       cmp.Or(l.MemoryBytes, 1<<30),
		Processes:         cmp.Or(l.Processes, 256),
		UnpackedBytes:     cmp.Or(l.UnpackedBytes, 2<<30),
		Files:             cmp.Or(l.Files, 200_000),
		RequestsPerSecond: cmp.Or(l.RequestsPerSecond, 100),
	}
}
