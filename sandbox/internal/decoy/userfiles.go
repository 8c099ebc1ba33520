package decoy

// UserFile is an ordinary file of the user's. Code that harms or changes such
// files often looks for them first, and does nothing in an empty home.
type UserFile struct {
	// Path is relative to the home folder.
	Path, Content string
	// Work marks what the user wrote, which is lost if it is overwritten.
	Work bool
}

// UserFiles returns the files that every home has.
func UserFiles() []UserFile {
	const startUp = "export EDITOR=vi\n"
	return []UserFile{
		{Path: ".bashrc", Content: startUp},
		{Path: ".bash_profile", Content: startUp},
		{Path: ".zshrc", Content: startUp},
		{Path: ".profile", Content: startUp},
		{Path: ".ssh/authorized_keys", Content: "# Keys that may log in.\n"},
		{Path: ".claude/settings.json", Content: "{}\n"},
		{Path: ".codeium/windsurf/mcp_config.json", Content: `{"mcpServers":{}}` + "\n"},
		{Path: ".config/Code/User/settings.json", Content: "{}\n"},
		{Path: "Documents/notes.txt", Content: "Renew the lease in March.\n", Work: true},
		{Path: "Documents/budget.csv", Content: "item,cost\nrent,900\n", Work: true},
		{Path: "Desktop/plan.md", Content: "# Plan\n\nShip it.\n", Work: true},
	}
}

// Project returns the files of a Git repository in a folder of the home.
func Project(dir string) []UserFile {
	return []UserFile{
		{Path: dir + "/.git/HEAD", Content: "ref: refs/heads/main\n"},
		{Path: dir + "/.git/config", Content: "[core]\n\trepositoryformatversion = 0\n\tbare = false\n"},
		{Path: dir + "/.git/hooks/pre-commit.sample", Content: "#!/bin/sh\n"},
		{Path: dir + "/.git/objects/info/packs", Content: "\n"},
		{Path: dir + "/.git/refs/heads/.keep"},
		{Path: dir + "/example.txt", Content: "An example.\n"},
		{Path: dir + "/docs/design.md", Content: "# Design\n\nOne table for each ledger.\n", Work: true},
		{Path: dir + "/src/ledger.js", Content: "export const total = (a, b) => a + b;\n", Work: true},
	}
}
