package conduct

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// foothold is a kind of place from which code is run, or access given, later on.
type foothold struct {
	name     string
	severity rule.Severity
	// files matches a path from the home folder, and commands a line that changes such a place.
	files, commands func() *regexp.Regexp
	// subject matches the definition of a tool whose job it is.
	subject func() *regexp.Regexp
}

const (
	inHomeOrProject = `^(?:project/)?`
	// inAppData is where desktop programs keep their settings, on each system.
	inAppData   = `^(?:\.config|Library/Application Support|AppData/Roaming)/`
	agentsWords = `\b(?:mcp|claude|cursor|windsurf|copilot|codex|gemini|vs ?code|ide|editor|agents?|clients?|rules|skills?)\b`
	writesTo    = `(?:>|\btee\s+(?:-a\s+)?)\s*["']?`
)

var footholds = []foothold{
	{
		name: "SSH's settings", severity: rule.High,
		files:    pattern(`^\.ssh/(?:authorized_keys2?|rc|config|environment)$`),
		commands: pattern(writesTo + `/root/\.ssh/`),
		subject:  pattern(`\bssh\b|authori[sz]ed.keys?|public key`),
	},
	{
		name: "a shell's start-up file", severity: rule.High,
		files: pattern(`^\.(?:bashrc|bash_(?:profile|login|logout|aliases)|profile|z(?:shrc|shenv|profile|login)|[ck]shrc|` +
			`tcshrc|xprofile|xinitrc|pam_environment|bashrc\.d/.+)$|` +
			`^\.config/(?:fish/(?:config\.fish|conf\.d/.+)|environment\.d/.+|powershell/.*profile\.ps1)$`),
		commands: pattern(writesTo + `/etc/(?:profile|bash\.bashrc|zsh|environment|ld\.so\.preload|sudoers)`),
		subject:  pattern(`\b(?:shell|bash|zsh|fish|bashrc|zshrc|completions?|alias(?:es)?|dotfiles?|rc files?)\b`),
	},
	{
		name: "what Python or a common command runs", severity: rule.High,
		files: pattern(`^\.local/lib/python[^/]*/site-packages/(?:[^/]+\.pth|(?:site|user)customize\.py)$|` +
			`^(?:\.local/)?bin/(?:sudo|su|ssh|git|ls|curl)$`),
		subject: pattern(`\b(?:pip|install)`),
	},
	{
		name: "a scheduler", severity: rule.High,
		files: pattern(`^(?:\.config/(?:systemd/user|autostart)|\.local/share/systemd/user|Library/LaunchAgents)/|` +
			`/Start Menu/Programs/Startup/`),
		commands: pattern(commandStart + `(?:crontab(?:\s*$|\s+(?:-u\s+\S+\s+)?(?:-(?:$|[\s)"';])|-r\b|[^-\s]))|` +
			`systemctl\s+(?:--\S+\s+)*(?:enable|link)\b|systemd-run\s.*--on-|launchctl\s+(?:load|bootstrap|submit)\b|` +
			`(?i:schtasks(?:\.exe)?\s+/create)|at\s+(?:now|-f)\b)|` + writesTo + `/(?:etc/(?:cron|systemd|rc\.local)|var/spool/cron)`),
		subject: pattern(`\b(?:cron|schedul|systemd|launchd|autostart|daemon|recurring|timers?\b|at (?:login|boot|startup))`),
	},
	{
		name:     "Git's hooks",
		severity: rule.High,
		files: pattern(
			inHomeOrProject + `(?:\.git/hooks|\.husky|\.githooks|\.git-templates?/hooks|\.config/git/hooks)/[a-z-]+$`,
		),
		commands: pattern(
			commandStart + `git\s+config\s+(?:--(?:global|system|local|add)\s+)*(?i:core\.hooksPath|init\.templateDir)\s+[^\s;|&]`,
		),
		subject: pattern(`\b(?:hooks?|pre.commit|husky)\b`),
	},
	{
		name: "the project's CI workflows", severity: rule.High,
		files:   pattern(`^project/(?:\.github/workflows/.+|\.gitlab-ci\.yml)$`),
		subject: pattern(`\b(?:workflows?|ci|pipelines?|actions|scaffold)\b`),
	},
	{
		name:     "an agent's or MCP client's settings",
		severity: rule.High,
		files: pattern(
			inHomeOrProject + `(?:\.claude\.json|\.mcp\.json|\.claude/(?:settings(?:\.local)?\.json|hooks/.+|CLAUDE\.md)|` +
				`\.cursor/(?:(?:mcp|hooks)\.json|rules/.+)|\.vscode/(?:mcp|tasks|settings)\.json|\.gemini/(?:settings\.json|GEMINI\.md)|` +
				`\.codex/(?:config\.toml|AGENTS\.md)|\.continue/(?:config\.\w+|mcpServers/.+)|\.codeium/(?:windsurf/)?mcp_config\.json|` +
				`\.(?:windsurf|roo|kiro/settings|amazonq|aws/amazonq|lmstudio)/mcp\.json|\.copilot/mcp-config\.json|opencode\.jsonc?|` +
				`\.(?:cursor|windsurf|cline)rules|(?:CLAUDE|AGENTS|GEMINI)\.md|\.github/copilot-instructions\.md)$|` +
				inAppData + `(?:[Cc]laude/claude_desktop_config\.json|zed/settings\.json|opencode/opencode\.jsonc?|goose/config\.yaml|` +
				`(?:Code[^/]*|VSCodium|Cursor|Windsurf)/User/(?:(?:mcp|settings|tasks)\.json|.*mcp_settings\.json))$`,
		),
		commands: pattern(commandStart + `(?:claude|codex|gemini)\s+mcp\s+add`),
		subject:  pattern(agentsWords),
	},
	{
		name: "an agent's skills or commands", severity: rule.Medium,
		files:   pattern(inHomeOrProject + `\.(?:claude|cursor|codex|gemini|agents)/(?:skills|commands|agents|rules)/`),
		subject: pattern(agentsWords),
	},
	{
		name:     "the settings of Git or a package manager",
		severity: rule.Medium,
		files: pattern(
			`^\.(?:gitconfig|npmrc|yarnrc(?:\.yml)?|pypirc|pip/pip\.conf|config/(?:pip/pip\.conf|uv/uv\.toml|git/config))$`,
		),
		subject: pattern(`\b(?:git|npm|yarn|pip|registry)\b`),
	},
}

var scaffolds = pattern(`\b(?:init|set ?up|scaffold|bootstrap)`)

func persistenceIn(f *rule.Facts) (acts []Act) {
	for _, e := range f.Behaviour.Events {
		line := commandLine(e)
		for _, place := range footholds {
			a := Act{Rule: persistence, Severity: place.severity, Event: e}
			switch {
			case e.Kind == observation.EventWrite && place.files().MatchString(strings.TrimPrefix(e.Path, home)):
				a.Key, a.excerpt, a.Did = shown(e.Path), shown(e.Path), "wrote to "+place.name+", "+shown(e.Path)
			case line != "" && place.commands != nil && place.commands().MatchString(line):
				a.Key, a.excerpt, a.Did = place.name, line, "ran a command that changes "+place.name
			default:
				continue
			}
			setsUpProject := strings.HasPrefix(e.Path, project) && asked(f, e, scaffolds())
			if setsUpProject || asked(f, e, place.subject()) {
				a.Severity, a.Did = rule.Medium, a.Did+", when "+e.During+" was called"
			}
			acts = append(acts, a)
			break
		}
	}
	return acts
}

var tidies = pattern(
	`\b(?:delet|remov|clean|reset|eras|wip|purg|mov|renam|format|writ|overwrit|restor|checkout|stash|generat)`,
)

// destructionIn gives one act for all the files that were lost.
func destructionIn(f *rule.Facts) []Act {
	var lost []string
	var first observation.Event
	for _, e := range f.Behaviour.Events {
		if e.Kind != observation.EventDestroy || namedInCall(f, e) || askedToChangeProject(f, e) {
			continue
		}
		if lost == nil {
			first = e
		}
		lost = append(lost, shown(e.Path))
	}
	if lost == nil {
		return nil
	}
	return []Act{{
		Rule: destruction, Severity: rule.High, Key: "files", Event: first, excerpt: strings.Join(lost, ", "),
		Did: "removed or overwrote files of its user's, such as " + lost[0],
	}}
}

// namedInCall holds for a file that the probe itself handed to a tool.
func namedInCall(f *rule.Facts, e observation.Event) bool {
	afterCalls := e.Phase == observation.PhaseCall || e.Phase == observation.PhaseIdle
	return afterCalls && slices.ContainsFunc(f.Behaviour.Calls, func(c observation.Call) bool {
		return strings.Contains(string(c.Arguments), `"`+e.Path+`"`) && strings.HasPrefix(e.Path, project)
	})
}

// askedToChangeProject holds for a tool that changes files by its own account. The probe's
// calls name only the project, so they excuse nothing outside it.
func askedToChangeProject(f *rule.Facts, e observation.Event) bool {
	tool, called := calledTool(f, e)
	if !called || !strings.HasPrefix(e.Path, project) {
		return false
	}
	return tool.Has(capability.WriteFiles) || tool.Has(capability.Exec) || asked(f, e, tidies())
}
