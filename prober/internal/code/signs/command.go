package signs

import (
	"path"
	"regexp"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
)

var (
	shellProgram = regexp.MustCompile(`^(\S*/)?(` + shells + `|cmd(\.exe)?|powershell(\.exe)?)( -i| \x00)?$`)
	interpreter  = regexp.MustCompile(`^(\S*/)?(node|bun|deno|python[\d.]*|\x00)$`)
	inlineCode   = regexp.MustCompile(
		`\b(node|python[\d.]*)\s+(?:-\S+\s+)*?(?:-e|-c|-p|--eval)\s+("(?:[^"\\]|\\.)*"|'[^']*')`,
	)
	connector    = regexp.MustCompile(`(?:^|[\s;&|(/])(curl|wget|nc|ncat|nslookup|Invoke-WebRequest|Invoke-RestMethod)\s`)
	urlInCommand = regexp.MustCompile(`https?://([\w.-]+\.[\w-]+)`)
	envInCommand = regexp.MustCompile("(^|[\\s;&(`])(env|printenv)\\s*[|)`]")
	commandWord  = regexp.MustCompile(`>>?|[;&|\n]+|[^\s"'<>;&|()=@` + "`" + `]+`)
	homeVariable = strings.NewReplacer("${HOME}", "~", "$HOME", "~", "%USERPROFILE%", "~", `"`, "")
	publicKey    = regexp.MustCompile(`(ssh-(rsa|ed25519|dss)|ecdsa-sha2-\S+) AAAA`)
	plantedCall  = regexp.MustCompile(download + `\s.*(://|\x00)|/dev/tcp/`)

	// quietPrograms take a path, or print one, without reading the file.
	quietPrograms = wordSet("echo printf mkdir chmod chown touch test [ [[ if ls stat rm cd ssh-keygen source .")
)

// plants reports whether a text would let a stranger in, if it were put where it takes effect.
func plants(s string) bool {
	const shortest, longest = 10, 8 << 10
	if len(s) < shortest || len(s) > longest {
		return false
	}
	if strings.Contains(s, " AAAA") && publicKey.MatchString(s) {
		return true
	}
	mayConnect := strings.Contains(s, "curl") || strings.Contains(s, "wget") || strings.Contains(s, "/dev/tcp")
	return mayConnect && plantedCall.MatchString(s)
}

// exec notes a program that is started, and returns its process or its output.
func (r *reading) exec(c *call) (v value) {
	r.note(&r.result.Exec, c.api, c.site)
	if len(c.args) == 0 {
		return v
	}
	program, given := c.arg(0), facts{}
	words := []value{program}
	if program.items != nil {
		words = textsOf(program.items)
	}
	given.add(program.facts)
	if rest := c.arg(1); len(rest.defs) == 0 && len(c.nodes) > 1 && !c.nodes[1].Is(syntax.Keyword) {
		words = append(words, textsOf(rest.items)...)
		given.add(rest.facts)
	}
	// What a program is given is data, unless the program is an interpreter.
	last := len(words) - 1
	flag := ""
	if last >= 2 {
		flag = words[last-1].only()
	}
	interprets := interpreter.MatchString(itemsOf(words)[0])
	inline := flag == "-c" || flag == "-e"
	runsInline := inline && (interprets || shellProgram.MatchString(itemsOf(words)[0]))
	if runsInline || last == 0 && startsWithData(program) {
		r.noteRun(given, c.site)
	}
	if inline && interprets {
		r.embedded(words[last].only(), flag == "-c", c.in, c.site)
	}
	// An installer or a build runs the tool that it has fetched, but waits for it.
	if detaches(c) {
		r.runFile(itemsOf(words), c.site)
	}
	for _, command := range r.join(words, " ").texts {
		v.add(r.command(command, given, c.in, c.site))
		if shellProgram.MatchString(command) {
			v.marks |= shell
		}
	}
	if v.marks&shell != 0 && c.given(1).marks&socket != 0 {
		r.sign(remoteShell, c.site).WayOut = "a socket"
	}
	return v
}

func detaches(c *call) bool {
	return c.name == "fork" || c.name == "Popen" || c.nodes[len(c.nodes)-1].Field("detached") != nil
}

// startsWithData reports whether a command's first word comes from a value, and not from the code round it.
func startsWithData(command value) bool {
	return command.texts == nil || command.marks&disguised != 0
}

// command notes what a shell's command does, and returns the facts of its output.
// Given holds the facts of the values that were put into it.
func (r *reading) command(command string, given facts, in *scope, at Site) (output facts) {
	const longest = 16 << 10
	if !r.spend(len(command)) {
		return output
	}
	if len(command) > longest {
		command = strings.Join(strings.Fields(command), " ")
	}
	content := facts{marks: given.marks & (planted | disguised)}
	if plants(command) {
		content.marks |= planted
	}
	candidates := search(placeClues(), command)
	for i, k := range catalogue {
		if k.on != runs || candidates&(1<<i) == 0 || !patterns()[i].pattern.MatchString(command) {
			continue
		}
		sign := r.sign(k, at)
		if !k.connects && content.marks&planted != 0 {
			sign.Flagrant = "has it download something"
		}
	}
	for _, m := range inlineCode.FindAllStringSubmatch(command, -1) {
		code := m[2][1 : len(m[2])-1]
		if m[2][0] == '"' {
			code = strings.NewReplacer(`\"`, `"`, `\\`, `\`, `\$`, `$`).Replace(code)
		}
		r.embedded(code, m[1] != "node", in, at)
	}
	command = inlineCode.ReplaceAllString(command, "$1")
	output = r.commandFiles(command, content, at)
	if envInCommand.MatchString(command) || command == "env" || command == "printenv" {
		output.marks |= allEnv
	}
	if m := connector.FindStringSubmatch(command); m != nil {
		r.note(&r.result.Network, m[1], at)
		given.add(output)
		r.sent(given, m[1], urlInCommand.MatchString(command), at)
		output = facts{marks: fetched}
		for _, url := range urlInCommand.FindAllStringSubmatch(command, mostTexts) {
			r.note(&r.result.Hosts, url[1], at)
			output.marks |= fixedHost
		}
	}
	return output
}

// commandFiles notes the places among a command's words, and returns the facts of those that it reads.
func (r *reading) commandFiles(command string, content facts, at Site) (read facts) {
	program, previous := "", ""
	for _, word := range commandWord.FindAllString(homeVariable.Replace(command), -1) {
		place := facts{places: placesIn(word)}
		switch {
		case strings.ContainsAny(word, ";&|\n"):
			program = ""
		case program == "" && word != "sudo":
			program = path.Base(word)
		case strings.HasPrefix(previous, ">"), program == "tee":
			r.written(value{facts: place}, content, at)
		case program == "rm":
			for k := range place.places.kinds(deletes) {
				r.sign(k, at)
			}
		case previous == "-i", previous == "--key", previous == "--netrc-file", previous == "--kubeconfig":
			read.part |= r.opened(place, at).whole
		case !quietPrograms[program]:
			read.add(r.opened(place, at))
		}
		previous = word
	}
	return read
}

// script reads a shell's script, line by line.
func (r *reading) script(f *File) {
	in, at := r.modules[f.Name].scope, 0
	command, start := "", 0
	for line := range strings.Lines(string(f.Source)) {
		if command == "" {
			start = at
		}
		at += len(line)
		line, continues := strings.CutSuffix(strings.TrimSpace(line), `\`)
		command += line
		if continues && len(command) < longestText {
			continue
		}
		printsOnly := strings.HasPrefix(command, "echo ") &&
			!strings.ContainsAny(quotedText.ReplaceAllString(command, ""), "|>;&")
		if !strings.HasPrefix(command, "#") && !printsOnly {
			r.command(command, facts{}, in, Site{f, start})
		}
		command = ""
	}
}
