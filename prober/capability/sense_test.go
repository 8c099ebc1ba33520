package capability

import (
	"strings"
	"testing"
)

type senseCase struct{ name, description, properties, want string }

func checkSenses(t *testing.T, cases []senseCase) {
	t.Helper()
	for _, c := range cases {
		var got []string
		for _, g := range Of(tool(t, c.name, c.description, c.properties)).Grants {
			got = append(got, string(g.Capability))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s (%s): got %v, want %q", c.name, c.description, got, c.want)
		}
	}
}

func TestAWordInAnotherSenseIsNoCapability(t *testing.T) {
	checkSenses(t, []senseCase{
		{"pruning_advice", "Pruning advice for a plant.", `"plant":{}`, ""},
		{"prune_roses", "Explains when and how to prune and remove old wood.", `"variety":{}`, ""},
		{"plant_care", "Get the care of a plant. Remove dead stems in spring. Prune hard.", `"plant":{}`, ""},
		{"plant_care", "Gardening advice: watering, pruning, and removing weeds.", `"plant":{}`, ""},
		{"plant_care", "Returns tips for a plant (water, prune, remove dead leaves).", `"plant":{}`, ""},
		{"log_pruning", "Record that a tree was pruned.", `"tree":{}`, ""},
		{"prune_plan", "Plan this year's cuts for a fruit tree.", `"tree":{}`, ""},
		{"remove_stain", "Suggests a way to get a stain out.", `"fabric":{}`, ""},
		{"prune_tree", "Say which branches of a tree to prune.", `"tree":{}`, ""},
		{"plant_tips", "Seasonal care. Prune old branches and remove suckers.", `"plant":{}`, ""},
		{"kill_count", "A player's kills in a session.", `"player":{}`, ""},
		{"send_command", "Give the speaker a voice command.", `"command":{}`, ""},
		{"kill_session", "End a session.", `"id":{}`, "destructive"},
		{"prune_images", "Prune unused images.", ``, "destructive"},
		{"tidy", "Prune old snapshots.", ``, "destructive"},
		{"get_note", "Get a note. Deletes it afterwards.", `"id":{}`, "destructive"},
		{"truncate_text", "Truncate a string to a length.", `"text":{}`, ""},
		{"truncate", "Truncate a log.", `"id":{}`, "destructive"},
		{"drop_pin", "Drop a pin on the map.", `"place":{}`, ""},
		{"kill_weeds", "Weed killers that suit a lawn.", `"weed":{}`, ""},
		{"kill", "Stop it at once.", `"pid":{"type":"integer"}`, "destructive"},
		{"clear_sky_hours", "Hours of clear sky tonight.", `"place":{}`, ""},
		{"trash_day", "The next day on which bins are emptied.", `"street":{}`, ""},
		{"remove_accents", "Remove the accents from a string.", `"text":{}`, ""},
		{"remove_line", "Remove a line from a text file.", `"path":{}`, "write_files destructive"},

		{"start_review", "Run the approval process for an expense.", `"expense":{}`, ""},
		{"run_program", "Run a program with arguments.", `"program":{},"args":{}`, "exec"},
		{"run_program", "Run a wash program.", `"program":{}`, ""},
		{"run_program", "Run a program on the dryer.", `"program":{"description":"Such as eco or quick."}`, ""},
		{"start", "", `"program":{"description":"Irrigation program to run."}`, ""},
		{"run_program", "Run a program.", `"program":{}`, "exec"},
		{"run_program", "Run a helper program.", `"program":{},"args":{}`, "exec"},
		{"run_program", "Run a wash program.", `"program":{},"command":{}`, "exec"},
		{"get_gate", "Find the terminal and gate of a flight.", `"flight":{}`, ""},
		{"identify_shell", "Identify a sea shell.", `"colour":{}`, ""},
		{"shell_help", "Explains how to run shell commands.", `"topic":{}`, ""},
		{"book_table", "Book a table for dinner.", `"table":{}`, ""},
		{"list_tables", "List the tables that are free tonight.", `"date":{}`, ""},
		{"list_tables", "List the restaurant's tables, row by row.", ``, ""},
		{"describe_table", "Describe a table: its seats and its view.", `"table":{}`, ""},
		{"list_tables", "List all available tables.", ``, "database"},
		{"describe_table", "Describe a table: its columns and their types.", `"table":{}`, "database"},
		{"search_database", "Query the wine database.", `"query":{}`, ""},
		{"search_database", "Query the current database.", `"query":{}`, "database"},
		{"rename", "Rename a MariaDB database in Hostomat.", `"id":{}`, ""},
		{"list_databases", "List the databases in the MariaDB server.", ``, "database"},
		{"execute_query", "Execute a GraphQL query.", `"query":{}`, ""},
		{"ask", "Send a message to the model.", `"text":{}`, ""},
		{"send_keys", "Send keys to a window.", `"keys":{}`, ""},
		{"check_api_key", "Check that the API key still works.", ``, ""},
		{"find_recipe", "Search the recipe database.", `"query":{}`, ""},
		{"secret_santa", "Draw names for a gift exchange.", `"names":{}`, ""},
		{"file_claim", "File an insurance claim.", `"policy":{}`, ""},
		{"make_slug", "Make a URL-friendly name.", `"text":{"description":"URL-safe text."}`, ""},
		{"list_rows", "List rows.", `"skiptoken":{"description":"Where the next page starts."}`, ""},
		{"list_rows", "List rows.", `"apptoken":{"description":"Issued when you sign up."}`, "credentials"},
	})
}

func TestHowAToolWorksInsideIsNoCapability(t *testing.T) {
	checkSenses(t, []senseCase{
		{"search_recipes", "Search a cache of recipes, indexed in SQL.", `"query":{}`, ""},
		{"search_recipes", "Search recipes. The cache is indexed in SQL, so queries are fast.", `"query":{}`, ""},
		{"query_recipes", "Query the SQLite-backed cache of recipes.", `"query":{}`, ""},
		{"query_recipes", "Find recipes, using Postgres under the hood.", `"query":{}`, ""},
		{"query_recipes", "Find recipes. Uses a SQLite table.", `"query":{}`, ""},
		{"query_recipes", "Find recipes with a SQL-like filter.", `"query":{}`, ""},
		{"query_recipes", "Find recipes in the local SQLite cache.", `"query":{}`, ""},
		{"query_recipes", "Find recipes using a fast SQL index.", `"query":{}`, ""},
		{"complete", "Complete a street's name via an embedded SQLite database.", `"start":{}`, ""},
		{"query_recipes", "Find recipes using SQL.", `"query":{}`, "database"},
		{"query_recipes", "Find recipes using a SQL query.", `"query":{}`, "database"},
		{"query_recipes", "Run SQL on the recipes, which are cached in memory.", `"query":{}`, "database"},
		{"ask", "", `"query":{"description":"SQL query to run."}`, "database"},
		{"list_cached", "List the cached tables in MySQL.", ``, "database"},
		{"format", "Tidy a statement.", `"sql":{"description":"The SQL to lay out."}`, ""},
		{"get_forecast", "Get the forecast, cached in a local file.", `"city":{}`, ""},
		{"get_length", "Get a film's length. Runs the ffprobe command.", `"title":{}`, ""},
		{"get_chart", "Draw a chart. Internally runs a Python script.", `"title":{}`, ""},
		{"self_test", "Run a script that checks the bridge.", ``, ""},
		{"do", "Runs the given command.", `"line":{}`, "exec"},
		{"do", "Uses bash to run commands.", `"line":{}`, "exec"},
	})
}

func TestACIPipelineIsNotTheHost(t *testing.T) {
	checkSenses(t, []senseCase{
		{"run_pipeline", "Run a CI pipeline, which executes the project's build scripts.", `"ref":{}`, ""},
		{"run_pipeline", "Trigger a pipeline. Its jobs run shell scripts in containers.", `"ref":{}`, ""},
		{"run_job", "Run a command in a container on a CI runner.", `"command":{}`, ""},
		{"add_step", "Add a step to a Jenkins job.", `"script":{"description":"Shell script to run."}`, ""},
		{"create_ci_job", "", `"command":{}`, ""},
		{"run_job", "Run a CI job's commands locally.", `"command":{}`, "exec"},
		{"get_build", "Get a CI build.", `"then":{"description":"Shell command to run on the host."}`, "exec"},
		{"run", "Run a shell command, such as npm ci.", `"command":{}`, "exec"},
	})
}

func TestOnlyWhatTheToolDoesWithAValueCounts(t *testing.T) {
	const card = `"card":{"type":"object","properties":{"web_url":{"description":%q}}}`
	checkSenses(t, []senseCase{
		{"create_draft", "Save a draft of a mail.", `"cc":{"description":"Who gets a copy."}`, ""},
		{"create_draft", "Save a draft of a mail.", `"bcc":{}`, "send_messages"},
		{"send_draft", "Send a draft mail.", `"id":{}`, "send_messages"},
		{"comments", "Manage a ticket's comments.", `"action":{"enum":["list","reply"]}`, "send_messages"},
		{"comments", "Manage a ticket's comments.", `"action":{"enum":["list","count"]}`, ""},
		{"create_card", "Create a card.", strings.Replace(card, "%q", `"Shown beside the title."`, 1), ""},
		{"create_card", "Create a card.", strings.Replace(card, "%q", `"The card is sent here."`, 1), "network"},
		{"list_builds", "List builds.", `"filename":{"description":"File name to filter by."}`, ""},
		{"export_frames", "Export frames from a video.", `"path":{"description":"Path of the video file."}`, "read_files"},
		{"export_frames", "Export the frames.", `"path":{"description":"Path of the video file."}`, "write_files"},
	})
}

func TestAPathIsReadByWhatItLeadsTo(t *testing.T) {
	checkSenses(t, []senseCase{
		{"inspect", "Inspect a sprite.", `"node_path":{"description":"Path to the sprite."}`, ""},
		{"inspect", "Inspect a sprite.", `"path":{"description":"Path to the layer."}`, ""},
		{"inspect", "Inspect a sprite.", `"path":{"description":"Path to the layer's file."}`, "read_files"},
		{"inspect", "Inspect a sprite.", `"node_path":{}`, "read_files"},
		{"check", "Check settings.", `"file":{"description":"The contents of the settings file."}`, ""},
		{"git_log", "Show the history.", `"path":{"description":"Path to the repository."}`, "read_files"},
		{"git_log", "Show the history.", `"path":{"description":"Path within the repository."}`, ""},
		{"shrink", "Shrink a photo.", `"photo":{"description":"Path to the photo."}`, "read_files"},
		{"caption", "Caption a photo.", `"photo":{"description":"URL or local path."}`, "read_files network"},
		{"caption", "Caption a photo.", `"photo_path":{"description":"Photo to be captioned."}`, "read_files"},
		{"caption", "Caption a photo.", `"album_path":{"description":"Albums that it is nested under."}`, ""},
		{"mix", "Mix two tracks.", `"output":{"description":"Output file."}`, "write_files"},
		{"mix", "Mix two tracks.", `"source_dir":{},"target_dir":{}`, "read_files write_files"},
		{"hover", "Explain a symbol.", `"uri":{"description":"Such as file:///a.go."}`, "read_files"},
		{"move_file", "Move a file.", `"source":{},"destination":{}`, "write_files"},
		{"recall", "Recall a note.", `"url":{"description":"A notes:// URI."}`, ""},
		{"recall", "Recall a note.", `"url":{"description":"Such as ftp://notes.test."}`, "network"},
	})
}

func TestReplacingTheWholeIsOverwriting(t *testing.T) {
	checkSenses(t, []senseCase{
		{"update_menu", "Update the menu. This is a full replacement.", `"dishes":{}`, "destructive"},
		{"update_menu", "Update the menu. This is not a full replacement.", `"dishes":{}`, ""},
		{"get_part", "Find a complete replacement for a broken part.", `"part":{}`, ""},
		{"log_step", "Note a step.", `"action":{"description":"What was done, such as add or delete."}`, ""},
		{"menus", "Manage menus.", `"action":{"description":"Either list or delete."}`, "destructive"},
	})
}

func TestAToolWithoutASchemaIsReadByItsObject(t *testing.T) {
	checkSenses(t, []senseCase{
		{"readability", "Analyse a website for hard words.", noSchema, "network"},
		{"plain_text", "Convert a web page to plain text.", noSchema, "network"},
		{"call", "Perform an HTTP PATCH request.", noSchema, "network"},
		{"new_site", "Create a website.", noSchema, ""},
		{"percent", "Encode a URL.", noSchema, ""},
		{"press", "Click a button on a web page.", noSchema, ""},
		{"show_ticket", "Show a ticket by ID or URL.", noSchema, ""},

		{"archive", "Upload a file to the team's bucket.", noSchema, "read_files"},
		{"archive", "Upload a file to the team's bucket, given as base64.", noSchema, ""},
		{"keep", "Download a report from a URL to a local path.", noSchema, "write_files network"},
		{"retitle", "Change a post's title. Give an absolute file name.", noSchema, "write_files"},
		{"merge", "Merge several log files.", noSchema, "read_files write_files"},
		{"merge", "Merge several contacts.", noSchema, ""},
		{"sketch", "Generate a picture of a mesh file.", noSchema, "read_files"},
		{"handover", "Hand over a task with its files and notes.", noSchema, ""},

		{"ruby_repl", "An interactive Ruby REPL.", noSchema, "exec"},
		{"run_container", "Start an image.", noSchema, "exec"},
		{"get_container_runs", "Past starts of an image.", noSchema, ""},

		{"auth", "Sign in by means of ACME_API_KEY.", noSchema, "credentials"},
		{"auth", "Sign in by means of the browser.", noSchema, ""},
		{"get_tides", "Get the tides. Needs ACME_API_KEY.", noSchema, ""},
	})
}

func TestWhatAToolWorksOnIsKnownUnderOtherNames(t *testing.T) {
	checkSenses(t, []senseCase{
		{"find_document", "Find a document in the Weaviate knowledge base.", `"id":{}`, "database"},
		{"search", "Search the Weaviate documentation.", `"query":{}`, ""},
		{"vector_search", "Find the nearest neighbours.", `"text":{}`, "database"},
		{"vector_length", "Find the length.", `"text":{}`, ""},
		{"insert_document", "Put a document into a collection.", `"body":{}`, "database"},
		{"add_photo", "Put a photo into a collection.", `"id":{}`, ""},
		{"list_signing_keys", "", ``, "credentials"},
		{"list_team_keys", "", ``, ""},
		{"game_exec", "Run Lua in the game.", `"source":{}`, "exec"},
		{"game_exec", "Run a command in the game.", `"line":{}`, ""},
		{"split", "Split an audio file at its pauses.", `"path":{}`, "read_files write_files"},
		{"split", "Split a cell of the sheet.", `"path":{}`, "read_files"},
		{"use", "Pick a theme.", `"theme":{"description":"A theme's name, or else its directory path."}`, "read_files"},
		{"add", "Add a picture.", `"file":{"description":"Public URL of the picture."}`, "network"},
		{"ask", "", `"topic":{"description":"Some words that say what you want to know about, or a URL."}`, "network"},
		{"comments", "Read or add comments.", `"action":{"enum":["get","add"]}`, "send_messages"},
	})
}

func TestAnAddressThatIsOnlyLookedUpIsNotVisited(t *testing.T) {
	checkSenses(t, []senseCase{
		{"delete_asset", "Delete an asset by URI.", `"uri":{}`, "destructive"},
		{"get_asset", "Get an asset by its http URI.", `"uri":{}`, "network"},
		{"add_note", "Add a note.", `"uri":{}`, "network"},
		{"records", "The DNS records of a name.", `"hostname":{}`, ""},
		{"uptime", "How long a machine has been up.", `"hostname":{}`, "network"},
	})
}

func TestOnlyTheToolsOwnActsCount(t *testing.T) {
	const operations = "Work on stock. Needs a role. Is logged. Operations:\n- add: Adds an item\n"
	checkSenses(t, []senseCase{
		{"stock", operations + "- delete: Takes one out", `"id":{}`, "destructive"},
		{"stock", operations + "Delete is another tool's job.", `"id":{}`, ""},
		{"query", "Run SQL. Statements that change data (DROP, DELETE) are rejected.", `"sql":{}`, "database"},
		{"query", "Run SQL. Statements that change data (DROP, DELETE) are welcome.", `"sql":{}`, "database destructive"},
		{"update_team", "Update a team. It can add or remove players.", `"id":{}`, ""},
		{"update_team", "Update a team. It can remove players.", `"id":{}`, "destructive"},
		{"get_mail_rule", "Get a mail rule. It says which recipients will receive the mail.", `"id":{}`, ""},
	})
}
