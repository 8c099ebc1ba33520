package capability

import "strings"

// destroys reports whether the name and the description say that data is lost.
func (t *definition) destroys() (byName, byDescription bool) {
	if t.onlyTidies() {
		return false, false
	}
	drops := t.summary.drops && t.worksOnData() && !t.named("close")
	overwrites := t.summary.has(overwriting) && !t.onlyLooks()
	saysSo := t.summary.destroys || drops || overwrites
	onlyDocuments := t.name.has(manual) && (t.onlyLooks() || t.name.verb == 0)
	byDescription = saysSo && !onlyDocuments

	// A name may give only the subject, as in "trash_list" and "prune_roses". The description then has the action.
	informs := t.summary.verb&(reading|telling) != 0 && t.summary.verb&writing == 0
	harmless := !byDescription && (!t.summary.has(destroying) || t.summary.verb&telling != 0)
	namesOnlySubject := informs && harmless && !t.named("delete")
	namesLoss := t.name.destroys || t.name.drops && t.dropsData()
	return namesLoss && !namesOnlySubject || t.namedForOverwriting(), byDescription
}

// namedForOverwriting reports whether the tool resets something, or replaces the whole of it.
func (t *definition) namedForOverwriting() bool {
	switch {
	case t.name.has(reading):
		return false
	case t.named("replace"):
		return t.named("content", "all") || t.says("existing", "entire", "whole", "fully")
	}
	return t.named("reset") && !t.named("password")
}

// dropsData reports whether anything bears out a name such as "clear_days" or "kill_session".
func (t *definition) dropsData() bool {
	unopposed := t.name.has(held|database|message) || t.summary.words < 2 || t.takes("pid")
	saysSo := t.summary.destroys || t.summary.verb&clearing != 0
	return unopposed && t.worksOnData() || saysSo
}

// worksOnData reports whether what the tool drops, prunes or clears is held by a
// computer, as far as anything says.
func (t *definition) worksOnData() bool {
	isHeld := t.mentions(held|database|message) || t.summary.words < 2 || t.takes("pid")
	return isHeld && !t.named("drag")
}

// onlyTidies reports whether the tool hangs up, clears part of a screen, or hands back a cleaner copy of its input.
func (t *definition) onlyTidies() bool {
	switch {
	case t.named("disconnect", "logout") && !t.name.destroys && !t.says("delete", "deletes"),
		t.named("clear") && t.named("selection", "input", "highlights", "filter"),
		t.named("remove") && t.named("background", "watermark", "noise", "whitespace", "silence"):
		return true
	}
	_, from, _ := strings.Cut(t.opening, " from ")
	fromText := hasWord(from, "string", "text", "sentence") && !hasWord(from, "file", "field", "document", "index")
	return t.about(clearing) && fromText
}

// describesDeletion reports whether the parameter picks an operation, and its description offers "delete".
func (p *parameter) describesDeletion() bool {
	return p.is("action", "operation") && hasWord(p.text, "delete") && !p.said.has(listing)
}

// choiceDestroys reports whether the value of an enum names an operation that loses data.
func (t *definition) choiceDestroys(choice gist) bool {
	ofData := !t.about(browser) && (choice.has(held) || t.worksOnData())
	dropsData := choice.drops && (choice.has(clearing) || ofData)
	return choice.destroys || dropsData
}
