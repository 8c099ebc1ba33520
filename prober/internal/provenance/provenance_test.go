package provenance

import (
	"bytes"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/testing/ca"
	"github.com/sigstore/sigstore-go/pkg/testing/data"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func integrity(digest []byte) string { return "sha512-" + base64.StdEncoding.EncodeToString(digest) }

func reply(bundle []byte) []byte {
	return fmt.Appendf(nil, `{"attestations":[{"bundle":{"dsseEnvelope":{"payload":"e30="}}},{"bundle":%s}]}`, bundle)
}

func claim(digest []byte, repository string) []byte {
	return fmt.Appendf(
		nil,
		`{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":"pkg:npm/a@1.0.0","digest":{"sha512":"%x"}}],`+
			`"predicateType":"https://slsa.dev/provenance/v1","predicate":{"buildDefinition":{"resolvedDependencies":`+
			`[{"uri":"git+%s@refs/heads/main","digest":{"gitCommit":"abc"}}]}}}`,
		digest,
		repository,
	)
}

// attest has the virtual CA sign and log a statement, and returns the bundle.
func attest(sigstore *ca.VirtualSigstore, statement []byte) []byte {
	entity := must(
		sigstore.AttestAtTime(
			"ci@example.test",
			"https://issuer.example.test",
			statement,
			time.Now().Add(time.Minute),
			false,
		),
	)
	logged := must(entity.TlogEntries())[0].TransparencyLogEntry()
	promise := must(sigstore.RekorSignPayload(struct {
		Body           any    `json:"body"`
		IntegratedTime int64  `json:"integratedTime"`
		LogIndex       int64  `json:"logIndex"`
		LogID          string `json:"logID"`
	}{base64.StdEncoding.EncodeToString(logged.CanonicalizedBody), logged.IntegratedTime, logged.LogIndex, must(sigstore.RekorLogID())}))
	quote := func(b []byte) []byte { return must(json.Marshal(b)) }
	return fmt.Appendf(
		nil,
		`{"mediaType":"application/vnd.dev.sigstore.bundle+json;version=0.1","dsseEnvelope":%s,"verificationMaterial":{`+
			`"x509CertificateChain":{"certificates":[{"rawBytes":%s}]},"tlogEntries":[{"logId":{"keyId":%s},"kindVersion":{"kind":"dsse","version":"0.0.1"},`+
			`"integratedTime":"%d","inclusionPromise":{"signedEntryTimestamp":%s},"canonicalizedBody":%s}]}}`,
		must(
			json.Marshal(must(entity.SignatureContent()).EnvelopeContent().RawEnvelope()),
		),
		quote(must(entity.VerificationContent()).Certificate().Raw),
		quote(logged.LogId.KeyId),
		logged.IntegratedTime,
		quote(promise),
		quote(logged.CanonicalizedBody),
	)
}

func TestVirtualAuthority(t *testing.T) {
	ours, theirs := must(ca.NewVirtualSigstore()), must(ca.NewVirtualSigstore())
	trust := func(authority, log *ca.VirtualSigstore) *TrustRoot {
		return must(
			root.NewTrustedRoot(
				root.TrustedRootMediaType01,
				authority.FulcioCertificateAuthorities(),
				nil,
				nil,
				log.RekorLogs(),
			),
		)
	}
	tarball, other := sha512.Sum512([]byte("tarball")), sha512.Sum512([]byte("other"))
	const repository = "https://git.example.test/a"
	honest := attest(ours, claim(tarball[:], repository))
	encode := func(digest []byte) []byte { return must(json.Marshal(claim(digest, repository))) }
	for name, c := range map[string]struct {
		bundle, digest []byte
		trust          *TrustRoot
		want           observation.ProvenanceStatus
		repository     string
	}{
		// This certificate is for no repository, so the statement's claim is dropped.
		"signed":                 {honest, tarball[:], trust(ours, ours), observation.ProvenanceVerified, ""},
		"no trust root":          {honest, tarball[:], nil, observation.ProvenanceUnverified, repository},
		"unknown log":            {honest, tarball[:], trust(theirs, theirs), observation.ProvenanceUnverified, repository},
		"unknown authority":      {honest, tarball[:], trust(theirs, ours), observation.ProvenanceInvalid, repository},
		"other tarball":          {honest, other[:], trust(ours, ours), observation.ProvenanceInvalid, repository},
		"other tarball, no root": {honest, other[:], nil, observation.ProvenanceInvalid, repository},
		"edited statement":       {bytes.Replace(honest, encode(tarball[:]), encode(other[:]), 1), other[:], trust(ours, ours), observation.ProvenanceInvalid, repository},
	} {
		got := must(Check(reply(c.bundle), integrity(c.digest), c.trust))
		if got.Status != c.want || got.Repository != c.repository {
			t.Errorf("%s: got %+v, want %s", name, got, c.want)
		}
	}
}

// sigstore-go ships the attestation of a real npm release, and the public root.
func TestPublishedAttestation(t *testing.T) {
	b := data.Bundle(t, "sigstore.js@2.0.0-provenance.sigstore.json")
	digest := must(hex.DecodeString(must(must(b.Envelope()).Statement()).Subject[0].Digest["sha512"]))
	trust := must(ParseTrustRoot(must(data.TrustedRoot(t, "public-good.json").MarshalJSON())))
	got := must(Check(reply(must(b.MarshalJSON())), integrity(digest), trust))
	claimed := must(Check(reply(must(b.MarshalJSON())), integrity(digest), nil))
	want := &observation.Provenance{
		Status:     observation.ProvenanceVerified,
		Repository: "https://github.com/sigstore/sigstore-js",
		Commit:     claimed.Commit,
		Detail:     got.Detail,
	}
	d := cmp.Diff(want, got)
	if d != "" || len(got.Commit) != 40 || !strings.Contains(got.Detail, "workflows/release.yml") {
		t.Errorf("got %+v\n%s", got, d)
	}
}

func TestUnreadableReplies(t *testing.T) {
	for _, text := range []string{"<html>", "{}", string(reply([]byte("null")))} {
		if got, err := Check([]byte(text), "", nil); err == nil {
			t.Errorf("%s gave %+v", text, got)
		}
	}
}
