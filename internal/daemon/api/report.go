package api

import (
	"bytes"
	"context"
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/mcpsonde/mcpsonde/internal/app/sbom"
	"github.com/mcpsonde/mcpsonde/internal/daemon/access"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

type reportQuery struct {
	Release
	Point  int64    `query:"point" minimum:"0" doc:"A point from the history, instead of a version"`
	Policy []string `query:"policy,explode" doc:"Adds controls, coverage, quality, scorecard or all under views; repeated or with commas"`
	Format string   `query:"format" enum:"json,cyclonedx" default:"json"`
}

// document is a reply in one of several formats.
type document struct {
	ContentType string `header:"Content-Type"`
	Body        []byte
}

func (a *api) registerReport(r route) {
	operation := a.operation(r)
	schema := a.huma.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[policies.Report](), true, "")
	operation.Responses = map[string]*huma.Response{"200": {
		Description: "OK",
		Content:     map[string]*huma.MediaType{"application/json": {Schema: schema}, sbom.MediaType: {}},
	}}
	huma.Register(a.huma, operation, func(ctx context.Context, in *reportQuery) (*document, error) {
		reply, err := a.report(ctx, in)
		return reply, a.problem(r, err)
	})
}

func (a *api) report(ctx context.Context, in *reportQuery) (*document, error) {
	ref, err := in.ref()
	if err != nil {
		return nil, err
	}
	ref.Point = in.Point
	views, err := policies.ParseViews(in.Policy...)
	if err != nil {
		return nil, &trust.Error{Problem: trust.Invalid, Message: err.Error()}
	}
	judged, err := a.service.ReportWith(ctx, ref, views...)
	if err != nil {
		return nil, err
	}
	if in.Format != "cyclonedx" {
		texts := a.service.TextsFor(ctx, access.CallerOf(ctx).Role, judged.Case.Observations()...)
		judged.Report.Findings = policies.Show(judged.Report.Findings, judged.Case, texts)
		return documentOf("application/json", judged.Report)
	}
	bill, err := sbom.Of(judged.Case.Observation)
	if err != nil {
		return nil, err
	}
	return documentOf(sbom.MediaType, bill)
}

func documentOf[T any](mediaType string, value T) (*document, error) {
	var b bytes.Buffer
	err := visible.WriteJSON(&b, value)
	return &document{mediaType, b.Bytes()}, err
}
