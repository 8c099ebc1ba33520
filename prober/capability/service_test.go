package capability

import (
	"fmt"
	"strings"
	"testing"
)

// within nests some properties in an object, once for each name.
func within(properties string, names ...string) string {
	for i := len(names) - 1; i >= 0; i-- {
		properties = fmt.Sprintf(`%q:{"type":"object","properties":{%s}}`, names[i], properties)
	}
	return properties
}

func described(name, description string) string {
	return fmt.Sprintf(`%q:{"description":%q}`, name, description)
}

func TestWhatAServiceRunsIsNotRunOnTheHost(t *testing.T) {
	const site = `"site_id":{},`
	command := described("command", "Command to run every night.")
	lines := described("exec", "The lines of the script, one to an item, kept in the order given.")
	checkSenses(t, []senseCase{
		{"create_cron_job", "Schedule a job.", site + command, ""},
		{"create_cron_job", "Schedule a job.", command, "exec"},
		{"update_job", "Change a job.", `"ticket_id":{},` + command, "exec"},
		{"get_job", "Get a job.", site + command, "exec"},
		{"create_cron_job", "Schedule a job.", site + `"command":{}`, "exec"},
		{"create_cron_job", "Schedule a job.", site + described("command", "Shell command to run."), "exec"},
		{"create_check", "Create a check.", within(lines, "hooks", "before"), ""},
		{"create_check", "Create a check.", lines, "exec"},
		{"create_check", "Create a check.", within(described("exec", "A script to run."), "hooks", "before"), "exec"},
		{"run_function", "Execute a saved script.", `"script_id":{},"input":{}`, ""},
		{"run_function", "Execute a saved shell script.", `"script_id":{},"input":{}`, "exec"},
	})
}

func TestNamingAVendorHidesNoCommandOrPath(t *testing.T) {
	const vendor = "Create a report for your Acme account's website."
	checkSenses(t, []senseCase{
		{"create_report", vendor, `"site_id":{},` + described("command", "Command to run."), "exec"},
		{"create_report", vendor, `"site_id":{},"command":{}`, "exec"},
		{"get_report", vendor, `"site_id":{},"path":{}`, "read_files"},
		{"get_site", vendor, `"site_id":{},` + described("path", "Path of a file to read."), "read_files"},
		{"read_file", "Read a file for GitHub.", described("path", "The full path of the file."), "read_files"},
	})
}

func TestWhatTheReaderIsToRunIsNoExecution(t *testing.T) {
	checkSenses(t, []senseCase{
		{"get_slot", "Only of use if you can run curl in a shell. Reserves a slot.", `"note":{}`, ""},
		{"get_slot", "Runs curl in a shell. Reserves a slot.", `"note":{}`, "exec"},
		{"get_setup_guide", "Get the commands to run in a terminal.", `"platform":{}`, ""},
		{"get_output", "Get the output of commands run in a terminal.", `"line":{}`, "exec"},
	})
}

func TestAFileInAServiceIsNotOnTheHost(t *testing.T) {
	const ticket = `"ticket_id":{},`
	path, local := described("path", "The file's path."), described("path", "Local path of the file.")
	checkSenses(t, []senseCase{
		{"get_ticket_file", "Get a ticket's file.", ticket + path, ""},
		{"get_ticket_file", "Get a ticket's file.", ticket + `"path":{}`, "read_files"},
		{"get_ticket_file", "Get a ticket's file.", ticket + local, "read_files"},
		{"get_file", "Get a file.", ticket + path, "read_files"},
		{"upload_ticket_file", "Upload a file.", ticket + path, "read_files"},
		{"get_file", "Get a file.", ticket + described("file_name", "Which of its files is meant."), ""},
		{"read_file", "Read a file.", described("path", "File path below the document root."), ""},
		{"read_file", "Read a file.", described("path", "File path below the project root."), "read_files"},
		{"blame", "Blame a file.", described("path", "The full path of a file, relative to the repo."), ""},
		{"get_upload_url", "Get an address to put data at.", described("filename", "Name of the file."), ""},
		{"hosting_wipe", "Wipe a plan's files.", `"plan":{}`, "destructive"},
		{"add_attachment", "Add an attachment to a ticket.", ticket + local, "read_files"},
		{"save_attachment", "Save a ticket's attachment.", ticket + local, "write_files"},
		{"update_drive_file", "Update a file in the drive.", local, "read_files"},
		{"update_flag", "Update a flag.", within(`"op":{},"path":{},"value":{}`, "patch"), ""},
		{"update_flag", "Update a flag.", within(`"path":{},"value":{}`, "patch"), "write_files"},
		{"list_stock", "List the stock.", `"sort_dir":{}`, ""},
		{"list_stock", "List the stock.", `"stock_dir":{}`, "read_files"},
	})
}

func TestListingOrPreparingMessagesSendsNone(t *testing.T) {
	replyTo := described("reply_to", "Email address that replies go to.")
	checkSenses(t, []senseCase{
		{"list_broadcast_recipients", "List recipients (sent, bounced).", `"page":{}`, ""},
		{"list_and_notify_recipients", "List recipients and send each a message.", `"page":{}`, "send_messages"},
		{"get_rule", "Get a rule. Rules are there to send mail to a team.", `"id":{}`, ""},
		{"get_rule", "Get a rule. A mail about it is sent to the recipient.", `"id":{}`, "send_messages"},
		{"search_mail", "Search mail.", described("to", "Recipient to match."), ""},
		{"publish_template", "Publish an email template.", `"id":{}`, ""},
		{"send_template", "Send an email template.", `"id":{}`, "send_messages"},
		{"create_campaign", "Create a campaign.", replyTo, ""},
		{"send_campaign", "Send a campaign by email.", replyTo, "send_messages"},
		{"retry", "Resend the confirmation email.", `"id":{}`, "send_messages"},
	})
}

func TestAnAddressInARecordIsNotVisited(t *testing.T) {
	var fields strings.Builder
	for i := range 20 {
		fmt.Fprintf(&fields, `"field%d":{"type":"integer"},`, i)
	}
	large, button := fields.String(), func(member string) string { return within(member, "card", "button") }
	checkSenses(t, []senseCase{
		{"show_card", "Show a card.", large + button(`"url":{}`), ""},
		{"show_card", "Show a card.", button(`"url":{}`), "network"},
		{"show_card", "Show a card.", large + button(`"webhook":{}`), "network"},
		{"show_card", "Show a card.", large + button(described("url", "Clicks are sent here.")), "network"},
		{"create_entry", "Create an entry.", described("url", "The URL that goes with the entry."), ""},
		{"create_entry", "Create an entry.", described("url", "The URL to fetch it from."), "network"},
		{"create_entry", "Create an entry.", described("backup_url", "The URL for the entry's backup."), "network"},
		{"create_offer", "Create an offer.", described("done_url", "URL where buyers are redirected."), ""},
		{"create_alert", "Create an alert.", described("destination", "Webhook URL for each event."), "network"},
		{"list_websites", "Retrieve the websites of an account.", `"filter":{}`, ""},
		{"fetch_website", "Retrieve a website's settings.", `"site_id":{}`, ""},
		{"fetch_website", "Retrieve any website.", `"site_id":{},"where":{}`, "network"},
		{"mute_host", "Mute a host's alerts.", `"hostname":{}`, ""},
		{"ping_host", "See whether a host answers.", `"hostname":{}`, "network"},
		{"connect", "Connect to a server.", `"connection_string":{}`, "network database credentials"},
	})
}

func TestAWordInPassingIsNoCapability(t *testing.T) {
	const listing = "List the tables of results. "
	far := strings.Repeat("Each has a title and a date. ", 15)
	checkSenses(t, []senseCase{
		{"results", listing + far + "Some came from SQL.", `"page":{}`, ""},
		{"results", listing + "Some came from SQL. " + far, `"page":{}`, "database"},
		{"create_website_database", "Create a MySQL database for a plan.", `"name":{}`, ""},
		{"create_check", "Create a check.", `"method":{"enum":["GET","PURGE","UNLINK"]}`, ""},
		{"cache", "Work on the cache.", `"method":{"enum":["get","purge"]}`, "destructive"},
		{"disconnect", "Close a link and revoke its handle.", `"id":{}`, ""},
		{"disconnect", "Close a link and delete its history.", `"id":{}`, "destructive"},
		{"put_menu", "Replaces all the dishes of a menu.", `"dishes":{}`, "destructive"},
		{"whoami", "Who you are. Returns a name, while bad credentials give an error.", ``, ""},
		{"whoami", "Who you are. Returns a name and credentials.", ``, "credentials"},
		{"get_answers", "Get answers.", `"form_token":{}`, ""},
		{"get_answers", "Get answers.", `"acme_token":{}`, "credentials"},
		{"list_uses", "List uses.", described("after", "API key ID to start after."), ""},
		{"list_uses", "List uses.", described("with", "API key to sign in with."), "credentials"},
		{"update_api_key", "Rename an API key.", `"name":{}`, ""},
		{"regenerate_secret", "Make the signing secret anew.", `"id":{}`, "credentials"},
		{"list_tokens", "List the tokens with which apps authenticate.", ``, "credentials"},
		{"list_tokens", "List the tokens of a sentence.", `"text":{}`, ""},
	})
}
