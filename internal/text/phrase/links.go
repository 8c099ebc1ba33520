package phrase

import (
	"fmt"
	"net/url"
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

// ReportsLink returns the path of the page of what guards have reported of a server.
func ReportsLink(server string) string { return "/reports?id=" + url.QueryEscape(server) }
