package web

import (
	"github.com/mcpsonde/mcpsonde/internal/app/sbom"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
)

// sbom is a download. The API has the same, but a browser that has signed in has no token for that.
func (v *visit) sbom() error {
	ref, _, err := v.subject()
	if err != nil {
		return err
	}
	judged, err := v.Service.Report(v.r.Context(), ref)
	if err != nil {
		return err
	}
	document, err := sbom.Of(judged.Case.Observation)
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", sbom.MediaType)
	v.w.Header().Set("Content-Disposition", `attachment; filename="sbom.cdx.json"`)
	_ = visible.WriteJSON(v.w, document) // the reader has gone
	return nil
}
