// Package provenance reads and verifies the build attestations that an npm
// registry serves for a release.
package provenance

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/tlog"
	"github.com/sigstore/sigstore-go/pkg/verify"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const slsa = "https://slsa.dev/provenance/"

// TrustRoot is the set of authorities and logs that a signature must chain to.
type TrustRoot = root.TrustedRoot

// ParseTrustRoot reads a Sigstore trusted_root.json.
func ParseTrustRoot(data []byte) (*TrustRoot, error) { return root.NewTrustedRootFromJSON(data) }

// statement covers versions 0.2 and 1 of SLSA provenance.
type statement struct {
	PredicateType string
	Subject       []struct{ Digest map[string]string }
	Predicate     struct {
		Materials       []material
		BuildDefinition struct{ ResolvedDependencies []material }
	}
}

type material struct {
	URI    string
	Digest map[string]string
}

// Check judges a registry's reply for the tarball with the given integrity. With
// no trust root it can find an attestation invalid, but never verified.
func Check(reply []byte, integrity string, trust *TrustRoot) (*observation.Provenance, error) {
	var list struct {
		Attestations []struct{ Bundle json.RawMessage }
	}
	if err := json.Unmarshal(reply, &list); err != nil {
		return nil, errors.New("the reply is not a list of attestations")
	}
	for _, a := range list.Attestations {
		// The type is read from what was signed, not from the registry's label.
		var signed struct{ DSSEEnvelope struct{ Payload []byte } }
		var s statement
		if json.Unmarshal(a.Bundle, &signed) == nil && json.Unmarshal(signed.DSSEEnvelope.Payload, &s) == nil &&
			strings.HasPrefix(s.PredicateType, slsa) {
			return s.check(a.Bundle, integrity, trust), nil
		}
	}
	return nil, errors.New("the reply holds no readable build attestation")
}

func (s statement) check(signed []byte, integrity string, trust *TrustRoot) *observation.Provenance {
	p := &observation.Provenance{Status: observation.ProvenanceUnverified}
	sources := slices.Concat(s.Predicate.BuildDefinition.ResolvedDependencies, s.Predicate.Materials)
	if len(sources) > 0 {
		p.Repository, _, _ = strings.Cut(strings.TrimPrefix(sources[0].URI, "git+"), "@")
		p.Commit = cmp.Or(sources[0].Digest["gitCommit"], sources[0].Digest["sha1"])
	}
	algorithm, encoded, _ := strings.Cut(integrity, "-")
	digest, err := base64.StdEncoding.DecodeString(encoded)
	switch {
	case err != nil || algorithm != "sha512":
		p.Detail = "the tarball has no SHA-512 digest to compare"
	case !slices.ContainsFunc(s.Subject, func(subject struct{ Digest map[string]string }) bool {
		return strings.EqualFold(subject.Digest[algorithm], hex.EncodeToString(digest))
	}):
		p.Status, p.Detail = observation.ProvenanceInvalid, "the attestation is for another tarball"
	case trust == nil:
		p.Detail = "no trust root is configured"
	default:
		verifySignature(p, signed, digest, trust)
	}
	return p
}

// verifySignature accepts any signer, since anyone may publish a package. What
// counts is the repository that the signer's certificate is for: the statement
// itself can claim any.
func verifySignature(p *observation.Provenance, signed, digest []byte, trust *TrustRoot) {
	var b bundle.Bundle
	if err := b.UnmarshalJSON(signed); err != nil {
		p.Detail = fmt.Sprintf("its Sigstore bundle cannot be read: %.200s", err)
		return
	}
	entries, _ := b.TlogEntries() // the verifier meets the same error
	inTrustedLog := func(e *tlog.Entry) bool { return trust.RekorLogs()[hex.EncodeToString([]byte(e.LogKeyID()))] != nil }
	if len(entries) > 0 && !slices.ContainsFunc(entries, inTrustedLog) {
		p.Detail = "its transparency log is not in the trust root, which may be out of date"
		return
	}
	signer, err := signerOf(&b, digest, trust)
	if err != nil {
		p.Status, p.Detail = observation.ProvenanceInvalid, fmt.Sprintf("%.300s", err)
		return
	}
	repository := signer.SourceRepositoryURI
	if repository == "" && signer.GithubWorkflowRepository != "" {
		repository = "https://github.com/" + signer.GithubWorkflowRepository
	}
	if repository != "" && p.Repository != "" && !strings.EqualFold(repository, p.Repository) {
		p.Status, p.Detail = observation.ProvenanceInvalid, "it names one repository and was signed from another, "+repository
		return
	}
	*p = observation.Provenance{
		Status:     observation.ProvenanceVerified,
		Repository: repository,
		Commit:     cmp.Or(signer.SourceRepositoryDigest, signer.GithubWorkflowSHA),
		Detail:     "signed by " + signer.SubjectAlternativeName,
	}
}

// signerOf verifies a bundle's signature of a digest, and returns the certificate that made it.
func signerOf(b *bundle.Bundle, digest []byte, trust *TrustRoot) (*certificate.Summary, error) {
	options := []verify.VerifierOption{verify.WithTransparencyLog(1), verify.WithObserverTimestamps(1)}
	if len(trust.CTLogs()) > 0 {
		options = append(options, verify.WithSignedCertificateTimestamps(1))
	}
	verifier, err := verify.NewVerifier(trust, options...)
	if err != nil {
		return nil, err
	}
	policy := verify.NewPolicy(verify.WithArtifactDigest("sha512", digest), verify.WithoutIdentitiesUnsafe())
	result, err := verifier.Verify(b, policy)
	if err != nil {
		return nil, err
	}
	if result.Signature == nil || result.Signature.Certificate == nil {
		return nil, errors.New("it was signed with no certificate")
	}
	return result.Signature.Certificate, nil
}
