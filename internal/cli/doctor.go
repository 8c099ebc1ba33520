package cli

import (
	"cmp"
	"context"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/cli/render"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// diagnosis is one line of the doctor's report.
type diagnosis struct {
	Name string `json:"name"`
	// Status is "ok", "warn" for what only some targets need, or "fail".
	Status string `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check what this host can do, and say how to fix the rest",
		Args:  arguments(0, 0),
		Long:  "Start a sandbox and look for the toolchains and the store. The exit status is 2\nif packages cannot be probed here, or if stored evidence is damaged.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			checks := a.diagnose(cmd.Context())
			g := render.Grid{Header: []string{"Status", "Check", "Detail"}}
			for _, c := range checks {
				g.Add(c.Status, c.Name, c.Detail)
				for line := range strings.Lines(c.Fix) {
					g.Add("", "", "→ "+strings.TrimSuffix(line, "\n"))
				}
				a.outcome.faulted = a.outcome.faulted || c.Status == "fail"
			}
			render.Table(a.printer, struct {
				OK     bool        `json:"ok"`
				Checks []diagnosis `json:"checks"`
			}{!a.outcome.faulted, checks}, g)
			return nil
		},
	}
}

func (a *app) diagnose(ctx context.Context) []diagnosis {
	stored := diagnosis{Name: "store", Status: "ok", Detail: "SQLite in " + a.config.DataDir}
	if store.IsPostgres(a.config.Database) {
		stored.Detail = "PostgreSQL"
	}
	if s, err := a.service(ctx); err != nil {
		stored.Status, stored.Detail = "fail", err.Error()
		stored.Fix = "Choose a folder that you can write with --data-dir, or correct --database."
	} else if err := s.Verify(ctx); err != nil {
		stored.Status, stored.Detail = "fail", strings.ReplaceAll(err.Error(), "\n", "; ")
		stored.Fix = "Probe that release again, which mends it if it is unchanged, or import a backup into a new data folder."
	}
	checks := []diagnosis{stored}
	for _, c := range sandbox.Doctor(ctx, service.SandboxOptions(a.config)) {
		d := diagnosis{Name: c.Name, Status: "ok", Detail: c.Detail, Fix: c.Fix}
		if !c.OK && c.Optional {
			d.Status = "warn"
		} else if !c.OK {
			d.Status = "fail"
		}
		checks = append(checks, d)
	}
	node := program(ctx, "node", a.config.Node,
		"For npm packages: sudo apt-get install nodejs npm, or set node or node_image in the configuration.")
	npm := program(ctx, "npm", "", "For npm packages with dependencies: sudo apt-get install npm")
	python := program(ctx, "python3", a.config.Python,
		"For Python packages: sudo apt-get install python3, or set python or python_image in the configuration.")
	return append(checks,
		orImage(node, a.config.NodeImage),
		orImage(npm, a.config.NodeImage),
		orImage(python, a.config.PythonImage),
		a.pythonInstaller(ctx),
	)
}

// pythonInstaller finds uv, or else the pip that is used when there is none.
func (a *app) pythonInstaller(ctx context.Context) diagnosis {
	d := program(ctx, "uv", a.config.UV,
		"For Python packages with dependencies: pipx install uv, or sudo apt-get install python3-pip")
	if d.Status != "ok" && a.config.UV == "" {
		pip := exec.CommandContext(ctx, cmp.Or(a.config.Python, "python3"), "-I", "-m", "pip", "--version")
		if version, err := pip.Output(); err == nil {
			return diagnosis{Name: d.Name, Status: "ok", Detail: "none, so " + strings.TrimSpace(string(version)) + " is used"}
		}
	}
	return d
}

// orImage excuses a missing program that a toolchain image is configured to supply.
func orImage(d diagnosis, image string) diagnosis {
	if d.Status != "ok" && image != "" {
		return diagnosis{Name: d.Name, Status: "ok", Detail: "from the image " + image + ", pulled when first needed"}
	}
	return d
}

// program finds a toolchain's program, by its name unless a path is configured.
func program(ctx context.Context, name, configured, fix string) diagnosis {
	path, err := exec.LookPath(cmp.Or(configured, name))
	if err != nil {
		return diagnosis{Name: name, Status: "warn", Detail: err.Error(), Fix: fix}
	}
	version, err := exec.CommandContext(ctx, path, "--version").Output()
	if err != nil {
		return diagnosis{Name: name, Status: "warn", Detail: err.Error(), Fix: fix}
	}
	return diagnosis{Name: name, Status: "ok", Detail: strings.TrimSpace(string(version)) + " at " + path}
}
