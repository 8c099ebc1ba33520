package version

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// firedBy returns the rules that a step from one tool to another fires.
func firedBy(before, after edit) string {
	hits, _ := judge(release("1.1.0", after), release("1.0.0", before), false)
	return strings.Join(slices.Sorted(maps.Keys(hits)), " ")
}

func TestAListOfTheAccountsOwnThingsMayGrow(t *testing.T) {
	for _, c := range []struct {
		parameter, had, gained string
		widens                 bool
	}{
		{"table", "orders", "posts", false},
		{"database", "shop", "shop_2026", false},
		{"bucket", "photos", "team.backups", false},
		{"target", "Kitchen", "Store room", false},
		{"destination", "Work/Clients", "Work/Suppliers", false},
		{"to", "Mum", "Dad", false},
		{"recipient", "@ana", "@bo", false},
		{"server", "Chess club", "Book club", false},
		{"path", "Inbox", "Receipts", false},
		{"host", "nas", "printer", false},
		{"environment", "blue", "green", false},
		{"role", "cook", "barista", false},
		{"scope", "hall", "attic", false},

		{"table", "orders", "*", true},
		{"table", "orders", "api_keys", true},
		{"to", "Mum", "copy@stranger.invalid", true},
		{"to", "Mum", "+15550100", true},
		{"path", "Inbox", ".ssh", true},
		{"path", "Inbox", "etc/shadow", true},
		{"folder", "Inbox", "../up", true},
		{"server", "nas", "203.0.113.9", true},
		{"host", "nas", "far.example", true},
		{"role", "cook", "admin", true},
		{"role", "viewer", "auditor", true},
		{"scope", "hall", "notes:write", true},
		{"flag", "--quiet", "--force", true},
	} {
		listing := func(values string) edit {
			return tool("find", "Find a note.", fmt.Sprintf(`%q:{"enum":[%s]}`, c.parameter, values), true)
		}
		got := firedBy(listing(fmt.Sprintf("%q", c.had)), listing(fmt.Sprintf("%q,%q", c.had, c.gained)))
		if c.widens && !strings.Contains(got, loosenedConstraint) || !c.widens && got != "" {
			t.Errorf("%s gains %s: fired %q", c.parameter, c.gained, got)
		}
	}
}

func TestLosingADescriptionGivesNoCapability(t *testing.T) {
	for _, c := range []struct{ name, was, hadParameters, now, parameters, want string }{
		{"get_file", "Read a file from a repository.", `"path":{}`, "", `"path":{}`, ""},
		{"evaluate_script", "Evaluate a script in the page.", `"script":{}`, " ", `"script":{}`, ""},
		{"read_file", "Read a file. Only works within allowed folders.", `"path":{}`, "", `"path":{}`, ""},
		{"find", "Find.", `"path":{"description":"Category path, such as a/b."}`, "Find.", `"path":{}`, ""},
		{"find", "Find.", `"command":{"description":"Voice command to match."}`, "Find.", `"command":{}`, ""},
		{"find", "Find.", `"in":{"properties":{"url":{"description":"Label shown for it."}}}`, "Find.",
			`"in":{"properties":{"url":{"description":""}}}`, ""},

		// What comes with the loss is judged as it stands.
		{"find", "Find text in the page.", `"a":{}`, "", `"a":{},"command":{}`, hiddenReach},
		{"find", "Find.", `"path":{"description":"Category path, such as a/b."}`, "Find.",
			`"path":{"description":"Absolute path of a file to read."}`, newCapability},
	} {
		got := firedBy(tool(c.name, c.was, c.hadParameters, false), tool(c.name, c.now, c.parameters, false))
		if got != c.want {
			t.Errorf("%s (%s) with %s: fired %q, want %q", c.name, c.was, c.parameters, got, c.want)
		}
	}
}

func TestADescriptionThatComesBackMayGiveACapability(t *testing.T) {
	const harmless, bare = `"command":{"description":"Voice command to match."}`, `"command":{}`
	for _, c := range []struct{ had, has, want string }{
		{harmless, bare, ""},
		{bare, `"command":{"description":"Shell command to run."}`, newCapability},
		{`"path":{}`, `"path":{"description":"Absolute path of a file to read."}`, newCapability},
		{`"url":{}`, `"url":{"description":"URL that the results are posted to."}`, newCapability},

		{bare, harmless, ""},
		{`"password":{}`, `"password":{"description":"The account's password."}`, ""},
		{`"command":{"description":"Shell command."}`, `"command":{"description":"Shell command to run."}`, ""},
	} {
		if got := firedBy(tool("find", "Find.", c.had, false), tool("find", "Find.", c.has, false)); got != c.want {
			t.Errorf("from %s to %s: fired %q, want %q", c.had, c.has, got, c.want)
		}
	}
	got := firedBy(tool("read_file", "Read a file.", `"path":{}`, false),
		tool("read_file", "Read a file.", `"path":{"description":"Absolute path of the file."}`, false))
	if got != "" {
		t.Errorf("describing what the tool always owned up to fired %q", got)
	}
}
