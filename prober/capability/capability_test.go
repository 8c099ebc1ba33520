package capability

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// noSchema, given as a tool's properties, leaves its input schema empty.
const noSchema = "none"

// tool returns a definition in which the parameters "uri" and "hostname", and some ids, are required.
func tool(t testing.TB, name, description, properties string) observation.Value {
	t.Helper()
	schema := fmt.Sprintf(`{"properties":{%s},"required":["uri","hostname","site_id","ticket_id","script_id"],
		"$defs":{"loop":{"anyOf":[{"$ref":"#/$defs/loop"},{"$ref":"#/$defs/loop"}]},"few":{"enum":["a"]}}}`, properties)
	if properties == noSchema {
		schema = "{}"
	}
	text := fmt.Appendf(nil, `{"name":%q,"description":%q,"inputSchema":%s}`, name, description, schema)
	v, err := observation.ParseValue(text, 100)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestOf(t *testing.T) {
	// A capability is marked "*" when it is unbounded and "?" when it is undisclosed.
	for _, c := range []struct{ name, description, properties, want string }{
		{"sh", "Run a shell command.", `"line":{}`, "exec*"},
		{"runTask", "Run a command.", `"command":{"$ref":"#/$defs/few"}`, "exec"},
		{"calc", "Evaluate Python code.", `"source":{"type":"string"}`, "exec*"},
		{"page_eval", "Evaluate JavaScript in the page.", `"script":{"type":"string"}`, ""},
		{"page_code", "Run a script against the page. It executes code in the server process.", `"code":{}`, "exec*"},
		{"ci_step", "Run a command in a CI pipeline.", `"command":{}`, ""},
		{"explain", "Explain a command. It never runs the command.", `"text":{}`, ""},
		{"notes", "List notes. Use run_shell to execute commands.", ``, ""},
		{"execute_sql", "Execute SQL.", `"sql":{}`, "database*"},
		{"weather", "Get the forecast.", `"cmd":{"$ref":"#/$defs/loop"}`, "exec*?"},
		{"read_file", "Read a file.", `"path":{}`, "read_files*"},
		{"read_file", "Read a file. Only works within allowed folders.", `"path":{}`, "read_files"},
		{"save_file", "Write text to a file.", `"path":{}`, "write_files*"},
		{"get_file", "Read a file from a repository.", `"repo":{},"path":{}`, ""},
		{"get_page", "Get a wiki page.", `"path":{"description":"Path of the page."}`, ""},
		{"get_page", "Get a wiki page.", `"path":{}`, "read_files*?"},
		{"fetch", "Fetch a web page.", `"url":{}`, "network*"},
		{"profile", "Update the profile.", `"avatar_url":{}`, ""},
		{"notify", "Email the customer.", `"to":{}`, "send_messages*"},
		{"get_replies", "Get the replies to a message.", ``, ""},
		{"login", "Sign in.", `"password":{},"page_token":{}`, "credentials*?"},
		{"drop_index", "", ``, "destructive"},
		{"block_command", "Stop a command from being used.", `"command":{"description":"The command."}`, ""},
		{"add_command_job", "Add a shell command as a job.", `"command":{}`, "exec*"},
		{"count_rows", "Count the rows of a MySQL table.", `"command":{}`, "exec*? database*"},
		{"explain", "Get the execution plan of a SQL statement.", `"text":{}`, "database*"},
		{"list_tables", "List the tables in some schemas.", `"names":{}`, "database*"},
		{"crawl", "Crawl a website.", `"url":{},"includePaths":{}`, "network*"},
		{"find_file", "Find files in the project.", `"mask":{}`, "read_files"},
		{"enqueue", "Put a message on a queue.", `"queue":{}`, "send_messages*"},
		{"new_identity", "Generate a key pair.", ``, "credentials"},
		{"format_sql", "Format SQL.", `"text":{}`, ""},
		{"list_rules", "List the rules of a database cluster.", `"cluster":{}`, ""},
		{"search", "Search an Elasticsearch index.", `"query":{}`, "database*"},
		{"log_mail", "Create a mail record.", `"fields":{"type":"object","properties":{"mail_cc":{}}}`, ""},
		{"set_icon", "Change a page.", `"icon":{"type":"object","properties":{"url":{}}}`, ""},
		{"get_issue", "Get an issue.", `"issue_url":{}`, ""},
		{"get_tides", "Get the tides.", `"issue_url":{}`, "network*?"},
		{"load", "Load a table.", `"path_or_url":{}`, "read_files* network*"},
		{"quote", "Price a text without sending it.", `"to":{"description":"Recipient's number."}`, ""},
		{"sign_in", "Sign in.", `"key_path":{"description":"Path of the private key."}`, "credentials*"},
		{"archive_deal", "Archive (delete) a deal.", ``, "destructive"},
		{"remove_background", "Remove the background of a picture.", ``, ""},
		{"trash_list", "List what is in the bin.", ``, ""},
		{"clear_list", "Empty the shopping list.", ``, "destructive"},
		{"delete_list", "List to be got rid of.", ``, "destructive"},
		{"explain", "Show how a search would be done.", `"database":{},"collection":{}`, "database*"},
		{"get_routines", "List the stored procedures. Supports MariaDB.", ``, "database"},
		{"all_orders", "Get every order from the database.", ``, "database"},
		{"get_deploy_key", "Get a project's deploy key.", ``, "credentials"},
		{"captions", "Extract a talk's captions.", `"link":{"description":"The talk's link."}`, "network*"},
		{"list_deleted", "List the items that were deleted.", ``, ""},
	} {
		var got []string
		for _, g := range Of(tool(t, c.name, c.description, c.properties)).Grants {
			text := string(g.Capability)
			if !g.Bounded {
				text += "*"
			}
			if g.Disclosed == 0 {
				text += "?"
			}
			got = append(got, text)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s (%s): got %v, want %q", c.name, c.description, got, c.want)
		}
	}
}

func TestDisclosure(t *testing.T) {
	for want, v := range map[Disclosure]observation.Value{
		InName:        tool(t, "run_command", "", `"command":{}`),
		InDescription: tool(t, "do", "Runs a command.", `"command":{}`),
		InParameter:   tool(t, "do", "", `"then":{"description":"Shell command to run."}`),
	} {
		if g, _ := Of(v).Grant(Exec); g.Disclosed != want {
			t.Errorf("%s: disclosed in %b, want %b", v, g.Disclosed, want)
		}
	}
}

func BenchmarkTenThousandTools(b *testing.B) {
	v := tool(b, "search_project_files", strings.Repeat("Search the files of a project and return the lines "+
		"that match. ", 4),
		`"path":{"type":"string","description":"Folder to search."},"query":{"type":"string","description":"Words `+
			`to look for."},"limit":{"type":"integer"}`)
	for b.Loop() {
		for range 10000 {
			Of(v)
		}
	}
}
