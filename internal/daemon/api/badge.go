package api

import (
	"context"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/policies"
)

type image struct {
	ContentType  string `header:"Content-Type"`
	CacheControl string `header:"Cache-Control"`
	Body         []byte
}

func (a *api) registerBadge() {
	r := route{
		id:      "badge",
		method:  http.MethodGet,
		path:    "/badge.svg",
		summary: "A release's state and grade as an SVG badge",
	}
	huma.Register(a.huma, a.operation(r), func(ctx context.Context, in *struct{ Release }) (*image, error) {
		s, err := status(ctx, a.service, in.Release)
		return &image{"image/svg+xml", "max-age=60", badge(s)}, a.problem(r, err)
	})
}

// badge holds only words of ours, so nothing in it needs escaping.
func badge(s ledger.Status) []byte {
	text := string(s.State)
	if s.Grade != nil {
		text += " " + *s.Grade
	}
	colours := map[policies.State]string{
		policies.Pass: "#1a7f37", policies.Review: "#9a6700", policies.Fail: "#cf222e", policies.Insufficient: "#59636e",
	}
	const label, perLetter, margins = 70, 6, 14
	value := perLetter*len(text) + margins
	const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="20" role="img" aria-label="mcpsonde: %[2]s">
<title>mcpsonde: %[2]s</title>
<rect width="%[1]d" height="20" rx="3" fill="%[3]s"/>
<path d="M3 0h67v20H3a3 3 0 0 1-3-3V3a3 3 0 0 1 3-3z" fill="#32383f"/>
<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11" text-anchor="middle">
<text x="35" y="14">mcpsonde</text><text x="%[4]d" y="14">%[2]s</text>
</g>
</svg>
`
	return fmt.Appendf(nil, svg, label+value, text, colours[s.State], label+value/2)
}
