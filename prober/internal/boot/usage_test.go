package boot

import (
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

func planAfter(output string, from observation.Recipe) *plan {
	lines := prose(output)
	return &plan{
		Probe:  &Probe{Secrets: &mask.Set{}},
		failed: &launch{recipe: from},
		from:   from,
		lines:  lines,
		said:   strings.Join(lines, "\n"),
	}
}

// firstTried describes the first recipe that is new, or is "".
func firstTried(t *plan) string {
	for _, c := range t.next {
		if recipeKey(c.recipe) == recipeKey(t.from) {
			continue
		}
		words := c.recipe.ExtraArgs
		for _, p := range c.recipe.Placeholders {
			words = append(words, p.Name+"="+p.Value)
		}
		return strings.NewReplacer(sandbox.WorkDir, "DIR", plainPlaceholder, "P").Replace(strings.Join(words, " "))
	}
	return ""
}

func TestWhatAUsageMessageRequiresIsTried(t *testing.T) {
	const argparse, click = "usage: s [-h] ", "Usage: s [OPTIONS] ROOT\nTry 's --help' for help.\n\n"
	const required = "\ns: error: the following arguments are required: "
	for output, want := range map[string]string{
		argparse + "-d DB_PATH [--x X] a_dir b_dir" + required + "-d/--db-path, a_dir, b_dir":        "--db-path /tmp/P.db DIR DIR",
		argparse + "\n   --mode {http,stdio} --sure" + required + "--mode, --sure":                   "--mode stdio --sure",
		argparse + "{init,serve} ..." + required + "command":                                         "serve",
		argparse + "{init,serve} ..." + required + "{init,serve}":                                    "serve",
		argparse + "(--local | --url URL)\ns: error: one of the arguments --local --url is required": "--local",

		click + "Error: Missing option '-c' / '--config'.":                                   "--config /tmp/existing.json",
		click + "Error: Missing option '--shade'. Choose from:\n\tlight,\n\tdark":            "--shade light",
		click + "Error: Missing argument 'ROOT'.":                                            "DIR",
		click + "╭─ Error ───╮\n│ Missing argument 'BASE_URL'. │\n╰───╯":                     "https://service.invalid",
		"Usage: s [OPTIONS] COMMAND [ARGS]...\nCommands:\n  init  Sets up.\n  run   Serves.": "run",

		"Usage: s [OPTIONS] COMMAND [ARGS]...\nTry 's --help' for help.\nMissing command.": "--help",

		"error: required option '-s, --store <dir>' not specified":  "--store DIR",
		"error: required option '--workers <number>' not specified": "--workers 1",
		"error: missing required argument 'directories'":            "DIR",

		"Options:\n  --depth  How deep  [number] [required]\n  --shade  [required] [choices: \"light\", \"dark\"]\n\n" +
			"Missing required arguments: depth, shade": "--depth 1 --shade light",
		"s <folder>\n\nOptions:\n  --help  Show help  [boolean]\n\nNot enough non-option arguments: got 0, need at least 1":   "DIR",
		"s <command>\n\nCommands:\n  s init   Set up\n  s start  Go\n\nOptions:\n  --help\n\nNot enough non-option arguments": "start",

		"Usage: npx -y s --db-path <path> [--verbose]":                            "--db-path /tmp/P.db",
		"Usage:\n  node s.js <site url> <team> [more...]":                         "https://service.invalid P",
		"Usage: s [options]\n  --team <name>  The team (required)\n  --loud  Log": "--team P",
		"Usage: s [--port <n>] [dir]\n  --port <n>  Where to listen":              "",
		"Error: the disk is full":                                                 "",
	} {
		p := planAfter(output, observation.Recipe{})
		if !p.withRequiredArgs(refusedFor(p.lines)) {
			p.withRequiredArgs(requiredByUsage(p.lines))
		}
		if got := firstTried(p); got != want {
			t.Errorf("%s\ngives %q, want %q", output, got, want)
		}
	}
}

func TestOtherWaysOfNamingAnOptionAreUnderstood(t *testing.T) {
	for output, want := range map[string]string{
		"Usage: s [options]\nRequired:\n  --shelf <s>  Where\n  -t, --team <t>  Who\nOptional:\n  --loud  Log": "--shelf P --team P",
		"Usage: s --port=PORT":                            "--port=5432",
		"用法: s --shelf <名称>":                              "--shelf P",
		`Error: required flag(s) "shelf", "team" not set`: "--shelf P --team P",
		" ›   Missing required flag shelf":                "--shelf P",
		"flag -shelf is required":                         "-shelf P",
		"Both --shelf and --team must be provided":        "--shelf P --team P",
		"--db_path=None: --db_path must have a value":     "--db_path=/tmp/P.db",
		"No shelf.\nExample: npx -y s --shelf top":        "--shelf P",
		"Node 22 is required":                             "",
	} {
		p := planAfter(output, observation.Recipe{})
		p.withRequiredArgs(requiredByUsage(p.lines))
		p.withRequiredArgs(requiredByName(p.lines))
		p.withDemandedArgs()
		p.withRequiredArgs(shownInExample(p.said))
		p.next = p.joinedFirst(p.next)
		if got := firstTried(p); got != want {
			t.Errorf("%s\ngives %q, want %q", output, got, want)
		}
	}
}

func TestAUsageMessageIsTriedAsItIsWritten(t *testing.T) {
	p := planAfter("Usage: s serve --shelf=<name>", observation.Recipe{})
	p.withRequiredArgs(requiredByUsage(p.lines))
	var got []string
	for _, c := range p.joinedFirst(p.next) {
		got = append(got, strings.ReplaceAll(strings.Join(c.recipe.ExtraArgs, " "), plainPlaceholder, "P"))
	}
	if want := "--shelf=P, --shelf P, serve --shelf=P, serve --shelf P"; strings.Join(got, ", ") != want {
		t.Errorf("it tries %q", got)
	}

	p = planAfter("--shelf must be a number", observation.Recipe{ExtraArgs: []string{"--shelf=" + plainPlaceholder}})
	p.withCorrections()
	if got := firstTried(p); got != "--shelf=1" {
		t.Errorf("a joined value is corrected to %q", got)
	}
}

func TestARefusedValueIsCorrected(t *testing.T) {
	from := observation.Recipe{
		ExtraArgs:    []string{"--team", plainPlaceholder, "--shelf", plainPlaceholder, sandbox.WorkDir},
		Placeholders: []observation.Placeholder{{Name: "TENANT", Value: plainPlaceholder}},
	}
	for output, want := range map[string]string{
		"s: error: argument --shelf: invalid int value: 'placeholder'":                             "--shelf 1 ",
		"s: error: argument --shelf: invalid choice: 'placeholder' (choose from 'a', 'b')":         "--shelf a ",
		"Error: Invalid value for '--shelf': 'placeholder' is not one of 'a', 'b'.":                "--shelf a ",
		"Error: Invalid value for '--shelf': Directory 'placeholder' does not exist.":              "--shelf DIR ",
		"│ Invalid value for '--shelf': File 'placeholder' does │\n│ not exist. │":                 "--shelf /tmp/existing.json ",
		"error: option '--shelf <s>' argument 'placeholder' is invalid. Allowed choices are a, b.": "--shelf a ",
		"Invalid values:\n  Argument: shelf, Given: \"placeholder\", Choices: \"a\", \"b\"":        "--shelf a ",
		"Error: EISDIR: illegal operation on a directory, read":                                    "--shelf P /tmp/existing.json",
		"tenant\n  Input should be a valid UUID [input_value='placeholder']":                       "TENANT=00000000-",
		"Error: the certificate is invalid":                                                        "",
	} {
		p := planAfter(output, from)
		p.withCorrections()
		if got := firstTried(p); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s\ngives %q, want %q", output, got, want)
		}
	}
}

func TestASettingThatIsNamedAsInTheCodeIsFoundInTheREADME(t *testing.T) {
	p := planAfter("ValueError: store_dir cannot be None. Please provide it.", observation.Recipe{})
	documented := func() []string { return []string{"ACME_STORE_DIR", "ACME_TOKEN"} }
	if got := missingSettings(p.said, documented); len(got) != 1 || got[0] != "ACME_STORE_DIR" {
		t.Errorf("the variables are %q", got)
	}
	if p.withRequiredArgs(p.documentedOptions()) {
		t.Error("an option was made up")
	}
	p.readme = "Start it with `--store-dir ~/notes`."
	p.withRequiredArgs(p.documentedOptions())
	if got := firstTried(p); got != "--store-dir DIR" {
		t.Errorf("it tries %q", got)
	}
}

func TestAVariableOfOneWordIsDemanded(t *testing.T) {
	for line, want := range map[string]string{
		"KeyError: 'WORKSPACE'": "WORKSPACE", "Missing environment variable: TENANT": "TENANT",
		"The SHELF environment variable is required": "SHELF", "Set the PATH environment variable": "",
		"ERROR: the JSON is missing": "",
	} {
		if got := strings.Join(demanded([]string{line}), " "); got != want {
			t.Errorf("%s demands %q", line, got)
		}
	}
}

func FuzzUsage(f *testing.F) {
	f.Add("usage: s [-h] (--a | --b B) {x,y}\ns: error: the following arguments are required: --b, x, ")
	f.Add("Missing option '--a'. Choose from: the\ninvalid placeholder: one of or")
	f.Fuzz(func(t *testing.T, output string) {
		p := planAfter(output, observation.Recipe{ExtraArgs: []string{"--c", plainPlaceholder}})
		p.withCorrections()
		p.withRequiredArgs(refusedFor(p.lines))
		p.withRequiredArgs(requiredByUsage(p.lines))
		if len(p.next) > 8 {
			t.Errorf("%d recipes from %q", len(p.next), output)
		}
	})
}

func TestASettingAboutConnectingIsNoFaultOfTheNetwork(t *testing.T) {
	for line, want := range map[string]bool{
		"httpx.ConnectError: no route": true, "could not connect to the service": true, "ConnectionResetError": true,
		"acme.connector.Error: connection_name is not known": false,
	} {
		if patterns().network.MatchString(line) != want {
			t.Errorf("%q is about the network: %t", line, !want)
		}
	}
}
