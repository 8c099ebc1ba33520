package render

import (
	"fmt"
	"net/url"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
)

// ServerLink returns the path of a server's page, at a version if one is given.
func ServerLink(server, version string) string {
	link := "/server?id=" + url.QueryEscape(server)
	if version != "" {
		link += "&version=" + url.QueryEscape(version)
	}
	return link
}

// DiffLink returns the path of the page that compares two points of a server.
func DiffLink(server string, from, to int64) string {
	return fmt.Sprintf("/diff?id=%s&from=%d&to=%d", url.QueryEscape(server), from, to)
}

// PointLink returns the path of the page of one piece of a server's evidence.
func PointLink(server string, point int64) string {
	return fmt.Sprintf("%s&point=%d", ServerLink(server, ""), point)
}

// EventLink returns the path of the page that explains an event.
func EventLink(e store.Event) string {
	if e.From != 0 {
		return DiffLink(e.Server, e.From, e.To)
	}
	if e.Point != 0 {
		return PointLink(e.Server, e.Point)
	}
	return ServerLink(e.Server, e.Version)
}

// EventTitle tells of an event in one line.
func EventTitle(e store.Event) string {
	title := Name(e.Server, e.Version) + " is " + string(e.State)
	if e.PreviousState != "" && e.PreviousState != e.State {
		title = Name(e.Server, e.Version) + " went from " + string(e.PreviousState) + " to " + string(e.State)
	}
	if e.Verdict != "" {
		title += " (" + Words(e.Verdict) + ")"
	}
	return title
}
