package store

import (
	"context"
	"time"

	"github.com/mcpsonde/mcpsonde/policies"
)

// Reported is a definition that a guard has withheld.
type Reported struct {
	ReportOutline
	policies.Objection
}

// ReportOutline is all of a report but the definition, which can be large.
type ReportOutline struct {
	Server  string `json:"server"`
	Digest  string `json:"digest"`
	Version string `json:"version"`
	// Token names the first to report it, and Times counts the reports.
	Token   string    `json:"token"`
	FirstAt time.Time `json:"first_at"`
	LastAt  time.Time `json:"last_at"`
	Times   int       `json:"times"`
	// Audit is set if only guards that audit have reported it, and those withhold nothing.
	Audit bool `json:"audit,omitempty"`
	// Severity and Verdict are the daemon's own judgement. A report from before 0.3.0 has none.
	Severity policies.Severity `json:"severity,omitempty"`
	Verdict  policies.Verdict  `json:"verdict,omitempty"`
}

const (
	outlineColumns = "server, digest, version, token, first_at, last_at, times, audit, severity, verdict"
	reportColumns  = outlineColumns + ", objection"
)

func (r *ReportOutline) fields() []any {
	return []any{
		&r.Server, &r.Digest, &r.Version, &r.Token, instant{&r.FirstAt}, instant{&r.LastAt}, &r.Times,
		&r.Audit, &r.Severity, &r.Verdict,
	}
}

func (r *Reported) fields() []any { return append(r.ReportOutline.fields(), asJSON(&r.Objection)) }

// PutReported stores a definition, or counts one that is known.
func (tx *Tx) PutReported(ctx context.Context, r *Reported) error {
	_, err := tx.exec(ctx, insert("reports", reportColumns)+` ON CONFLICT (server, digest) DO UPDATE
		SET last_at = excluded.last_at, times = reports.times + 1, audit = reports.audit AND excluded.audit`, r.fields()...)
	if err != nil {
		return err
	}
	_, err = tx.exec(ctx, insert("report_versions", "server, digest, version")+` ON CONFLICT DO NOTHING`,
		r.Server, r.Digest, r.Version)
	return err
}

const (
	decisionOnReport = `SELECT 1 FROM decisions d
		WHERE d.server = reports.server AND d.subject = reports.digest AND d.revoked = 'null'`
	// The column is set only in the rows of releases that kept no decision on a dismissal.
	dismissedReport = `(dismissed OR EXISTS (` + decisionOnReport + ` AND d.kind = 'dismissal'))`
	// An approval that rests on waivers ends with them, which only the server's history can tell.
	openReport = `NOT ` + dismissedReport +
		` AND NOT EXISTS (` + decisionOnReport + ` AND d.kind = 'approval' AND d.accepts = 'null')`
)

// OpenReports returns the reports about one server or, if server is "", about any, that nobody has
// dismissed or approved for good. A report comes once for each release that it was made of. The oldest are first.
func (r Reader) OpenReports(ctx context.Context, server string) ([]ReportOutline, error) {
	const open = `$1 IN ('', reports.server) AND ` + openReport
	return all[ReportOutline](ctx, r, `SELECT `+outlineColumns+` FROM reports WHERE `+open+`
		UNION SELECT reports.server, reports.digest, v.version, token, first_at, last_at, times, audit, severity, verdict
		FROM reports JOIN report_versions v ON v.server = reports.server AND v.digest = reports.digest WHERE `+open+`
		ORDER BY first_at, server, digest, version`, server)
}

// CountWaitingReports counts those of a server's definitions that nobody has dismissed or approved.
func (r Reader) CountWaitingReports(ctx context.Context, server string) (int, error) {
	return scalar[int](ctx, r, `SELECT count(*) FROM reports WHERE server = $1 AND NOT `+dismissedReport+`
		AND NOT EXISTS (`+decisionOnReport+` AND d.kind = 'approval')`, server)
}

// ReportedDigests returns the digest of each of a server's definitions, decided or not.
func (r Reader) ReportedDigests(ctx context.Context, server string) ([]string, error) {
	return column[string](ctx, r, `SELECT digest FROM reports WHERE server = $1`, server)
}

// Reported returns one definition, or [ErrNotFound].
func (r Reader) Reported(ctx context.Context, server, digest string) (Reported, error) {
	return one[Reported](ctx, r, `SELECT `+reportColumns+` FROM reports WHERE server = $1 AND digest = $2`, server, digest)
}

// DropDismissed forgets the dismissed definitions that nobody has reported since a time.
func (tx *Tx) DropDismissed(ctx context.Context, before time.Time) error {
	if _, err := tx.exec(ctx, `DELETE FROM reports WHERE last_at < $1 AND `+dismissedReport, at(before)); err != nil {
		return err
	}
	_, err := tx.exec(ctx, `DELETE FROM report_versions WHERE NOT EXISTS (
		SELECT 1 FROM reports r WHERE r.server = report_versions.server AND r.digest = report_versions.digest)`)
	return err
}
