// Package config reads the operator's settings. Flags beat the environment,
// which beats the file.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/text/textfile"
	"github.com/mcpsonde/mcpsonde/policies/strictyaml"
	"github.com/mcpsonde/mcpsonde/prober"
)

// Config is every setting. cmd/mcpsonde/packaging/config.yaml explains each.
type Config struct {
	// File is where the settings were read from, if anywhere.
	File string `yaml:"-"`

	DataDir  string `yaml:"data_dir"`
	CacheDir string `yaml:"cache_dir"`
	Database string `yaml:"database"`

	FailOn     string   `yaml:"fail_on"`
	PolicyFile string   `yaml:"policy_file"`
	MaxAge     Duration `yaml:"max_age"`
	// RequireApproval and MinReleaseAge narrow what is allowed. They change no state.
	RequireApproval bool     `yaml:"require_approval"`
	MinReleaseAge   Duration `yaml:"min_release_age"`
	// GuardRecheck is how often a guard on this host asks whether its session may go on.
	GuardRecheck Duration `yaml:"guard_recheck"`

	Sandbox           string `yaml:"sandbox"`
	ContainerdAddress string `yaml:"containerd_address"`
	ContainerdRuntime string `yaml:"containerd_runtime"`

	Node         string        `yaml:"node"`
	NPMRegistry  string        `yaml:"npm_registry"`
	MCPRegistry  string        `yaml:"mcp_registry"`
	Offline      bool          `yaml:"offline"`
	AllowPrivate bool          `yaml:"allow_private"`
	CAFile       string        `yaml:"ca_file"`
	Limits       prober.Limits `yaml:"limits"`

	NodeImage   string `yaml:"node_image"`
	Python      string `yaml:"python"`
	PythonImage string `yaml:"python_image"`
	UV          string `yaml:"uv"`
	PyPIIndex   string `yaml:"pypi_index"`

	OSV             string   `yaml:"osv"`
	OSVDump         string   `yaml:"osv_dump"`
	OSVDumpURL      string   `yaml:"osv_dump_url"`
	TrustRoot       string   `yaml:"trust_root"`
	PrivatePackages []string `yaml:"private_packages"`
	// Forges maps the hosts of repositories to their APIs.
	Forges map[string]string `yaml:"forges"`

	Advisor `yaml:",inline"`
	Daemon  `yaml:",inline"`
}

func defaults() Config {
	return Config{
		FailOn: "fail", MaxAge: Duration(7 * day), Sandbox: "embedded", Limits: prober.DefaultLimits(),
		GuardRecheck: Duration(20 * time.Second),
		Advisor:      Advisor{AdvisorTimeout: Duration(time.Minute), AdvisorBudget: 200_000},
		Daemon: Daemon{
			Listen: "127.0.0.1:7474", Workers: min(runtime.NumCPU(), 8), RemoteWorkers: 16, LogLevel: "info",
			Refresh: Duration(day), OutagePolls: 3,
			RegistrySync: RegistrySync{Every: Duration(time.Hour)},
			Retention: Retention{
				CacheBytes: 10 << 30, CacheAge: Duration(30 * day), Probes: Duration(day), Launches: Duration(90 * day),
			},
		},
	}
}

// Load reads the file at path, or at its usual place if path is "", then the
// environment, and then lets flags change the result.
func Load(path string, flags func(*Config)) (*Config, error) {
	c := defaults()
	c.File = cmp.Or(path, os.Getenv("MCPSONDE_CONFIG"), usualFile())
	if c.File != "" {
		if err := c.readFile(); err != nil {
			return nil, fmt.Errorf("configuration %s: %w", c.File, err)
		}
	}
	if err := c.readEnvironment(); err != nil {
		return nil, err
	}
	beforeFlags := c
	flags(&c)
	c.DataDir = cmp.Or(c.DataDir, usualDataDir())
	if c.DataDir == "" {
		return nil, errors.New("there is no home folder to keep data in: give --data-dir")
	}
	c.CacheDir = cmp.Or(c.CacheDir, filepath.Join(c.DataDir, "cache"))
	var err error
	if c.DataDir, err = filepath.Abs(c.DataDir); err != nil {
		return nil, err
	}
	if c.CacheDir, err = filepath.Abs(c.CacheDir); err != nil {
		return nil, err
	}
	return &c, c.blameVariable(c.validate(), &beforeFlags)
}

func (c *Config) readFile() error {
	text, err := textfile.Read(c.File, 16<<20)
	if err != nil {
		return err
	}
	if err := strictyaml.Decode(text, c); err != nil {
		return err
	}
	if c.AdvisorKey != "" && !HasReference(c.AdvisorKey) {
		return errors.New("advisor_key must refer to the key, as ${env:NAME}, ${file:PATH} or ${credential:NAME}")
	}
	// The daemon and the CLI start in different folders and must agree.
	for _, path := range c.paths() {
		*path = ResolvePath(filepath.Dir(c.File), *path)
	}
	return nil
}

// paths lists the settings that name a file or folder.
func (c *Config) paths() []*string {
	return []*string{&c.DataDir, &c.CacheDir, &c.PolicyFile, &c.CAFile, &c.OSVDump, &c.TrustRoot}
}

func (c *Config) validate() error {
	switch {
	case c.FailOn != "fail" && c.FailOn != "review":
		return invalid("fail_on", "is %q: use fail or review", c.FailOn)
	case c.GuardRecheck < Duration(100*time.Millisecond) || c.GuardRecheck > Duration(45*time.Second):
		return invalid("guard_recheck", "must be from 100ms to 45s")
	case c.Sandbox != "embedded" && c.Sandbox != "containerd":
		return invalid("sandbox", "is %q: use embedded or containerd", c.Sandbox)
	}
	for _, limit := range settingsIn(reflect.ValueOf(&c.Limits), "limits.") {
		if limit.value.Int() <= 0 {
			return invalid(limit.key, "must be above 0")
		}
	}
	if err := c.Advisor.validate(); err != nil {
		return err
	}
	return c.Daemon.validate()
}
