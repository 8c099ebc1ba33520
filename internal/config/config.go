// Package config reads the operator's settings. Flags beat the environment,
// which beats the file.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/mcpsonde/mcpsonde/internal/textfile"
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
		Advisor: Advisor{AdvisorTimeout: Duration(time.Minute), AdvisorBudget: 200_000},
		Daemon: Daemon{
			Listen: "127.0.0.1:7474", Workers: min(runtime.NumCPU(), 8), RemoteWorkers: 16, LogLevel: "info",
			Refresh: Duration(day), OutagePolls: 3,
			RegistrySync: RegistrySync{Every: Duration(time.Hour)},
			Retention:    Retention{CacheBytes: 10 << 30, CacheAge: Duration(30 * day), Probes: Duration(day)},
		},
	}
}

// Load reads the file at path, or at its usual place if path is "", then the
// environment, and then lets flags change the result.
func Load(path string, flags func(*Config)) (*Config, error) {
	c := defaults()
	if c.File = cmp.Or(path, os.Getenv("MCPSONDE_CONFIG"), usualFile()); c.File != "" {
		if err := c.readFile(); err != nil {
			return nil, fmt.Errorf("configuration %s: %w", c.File, err)
		}
	}
	if err := c.readEnvironment(); err != nil {
		return nil, err
	}
	flags(&c)
	if c.DataDir = cmp.Or(c.DataDir, usualDataDir()); c.DataDir == "" {
		return nil, errors.New("there is no home folder to keep data in: give --data-dir")
	}
	c.CacheDir = cmp.Or(c.CacheDir, filepath.Join(c.DataDir, "cache"))
	for _, dir := range []*string{&c.DataDir, &c.CacheDir} {
		var err error
		if *dir, err = filepath.Abs(*dir); err != nil {
			return nil, err
		}
	}
	return &c, c.validate()
}

func (c *Config) readFile() error {
	text, err := textfile.Read(c.File, 16<<20)
	if err != nil {
		return err
	}
	dec := yaml.NewDecoder(bytes.NewReader(text))
	dec.KnownFields(true)
	if err := dec.Decode(c); err != nil && !errors.Is(err, io.EOF) {
		message := strings.TrimPrefix(err.Error(), "yaml: unmarshal errors:\n  ")
		return errors.New(
			regexp.MustCompile(`field (\S+) not found in type \S+`).ReplaceAllString(message, "there is no setting called $1"),
		)
	}
	var more yaml.Node
	if err := dec.Decode(&more); !errors.Is(err, io.EOF) && (err != nil || more.Content[0].Tag != "!!null") {
		return errors.New("it holds a second YAML document, whose settings would be ignored: remove the --- line")
	}
	// The daemon and the CLI start in different folders and must agree.
	for _, path := range c.paths() {
		*path = resolve(filepath.Dir(c.File), *path)
	}
	return nil
}

// paths lists the settings that name a file or folder.
func (c *Config) paths() []*string {
	return []*string{&c.DataDir, &c.CacheDir, &c.PolicyFile, &c.CAFile, &c.OSVDump, &c.TrustRoot}
}

func (c *Config) readEnvironment() error {
	for name, setting := range map[string]*string{
		"MCPSONDE_DATA_DIR":           &c.DataDir,
		"MCPSONDE_CACHE_DIR":          &c.CacheDir,
		"MCPSONDE_DATABASE":           &c.Database,
		"MCPSONDE_FAIL_ON":            &c.FailOn,
		"MCPSONDE_SANDBOX":            &c.Sandbox,
		"MCPSONDE_CONTAINERD_ADDRESS": &c.ContainerdAddress,
		"MCPSONDE_NODE":               &c.Node,
		"MCPSONDE_NODE_IMAGE":         &c.NodeImage,
		"MCPSONDE_PYTHON":             &c.Python,
		"MCPSONDE_PYTHON_IMAGE":       &c.PythonImage,
		"MCPSONDE_UV":                 &c.UV,
		"MCPSONDE_PYPI_INDEX":         &c.PyPIIndex,
		"MCPSONDE_NPM_REGISTRY":       &c.NPMRegistry,
		"MCPSONDE_MCP_REGISTRY":       &c.MCPRegistry,
		"MCPSONDE_ADVISOR_URL":        &c.AdvisorURL,
		"MCPSONDE_ADVISOR_MODEL":      &c.AdvisorModel,
		"MCPSONDE_CA_FILE":            &c.CAFile,
		"MCPSONDE_OSV":                &c.OSV,
		"MCPSONDE_OSV_DUMP":           &c.OSVDump,
		"MCPSONDE_OSV_DUMP_URL":       &c.OSVDumpURL,
		"MCPSONDE_TRUST_ROOT":         &c.TrustRoot,
		"MCPSONDE_LISTEN":             &c.Listen,
		"MCPSONDE_TOKEN":              &c.Token,
	} {
		*setting = cmp.Or(os.Getenv(name), *setting)
	}
	for name, setting := range map[string]*bool{"MCPSONDE_OFFLINE": &c.Offline, "MCPSONDE_ALLOW_PRIVATE": &c.AllowPrivate} {
		if text := os.Getenv(name); text != "" {
			on, err := strconv.ParseBool(text)
			if err != nil {
				return fmt.Errorf("%s is %q: use 1 or 0", name, text)
			}
			*setting = on
		}
	}
	return nil
}

func (c *Config) validate() error {
	switch l := c.Limits; {
	case c.FailOn != "fail" && c.FailOn != "review":
		return fmt.Errorf("fail-on is %q: use fail or review", c.FailOn)
	case c.Sandbox != "embedded" && c.Sandbox != "containerd":
		return fmt.Errorf("the sandbox is %q: use embedded or containerd", c.Sandbox)
	case min(l.MessageBytes, l.ConversationBytes, l.MemoryBytes, l.UnpackedBytes) <= 0,
		min(l.Pages, l.Items, l.Depth, l.Values, l.Processes, l.Files, l.RequestsPerSecond) <= 0,
		min(l.Timeout, l.InstallTimeout, l.Listen) <= 0:
		return errors.New("limits: each must be above 0")
	}
	return cmp.Or(c.Advisor.validate(), c.Daemon.validate())
}
