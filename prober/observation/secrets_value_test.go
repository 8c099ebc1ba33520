package observation

import (
	"encoding/base64"
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestSecrecyOf(t *testing.T) {
	for want, names := range map[Secrecy]string{
		SurelySecret: "password --api-key apiKey X-Api-Key DB_PASSWORD client_secret GITHUB_TOKEN accessToken",
		LikelySecret: "--token SLACK_TOKEN Authorization AUTH_HEADER GH_PAT Cookie",
		MaybeSecret:  "account_key page_token session --no-password sort_key",
		NotSecret:    "--password-file MAX_TOKENS tokenUrl author path keyword",
	} {
		for name := range strings.FieldsSeq(names) {
			if got := SecrecyOf(name); got != want {
				t.Errorf("%s: got %d, want %d", name, got, want)
			}
		}
	}
}

func TestWeighSecret(t *testing.T) {
	key := randomLooking(86) + "=="
	for _, c := range []struct {
		name, value string
		want        Secrecy
	}{
		{"account_key", key, SurelySecret},
		{"account_key", "/" + key[1:], SurelySecret},
		{"THING", "ghp" + "_" + randomLooking(36), SurelySecret},
		{"AUTH_HEADER", "Bearer " + randomLooking(24), SurelySecret},
		{"EXTRA", "Bearer " + randomLooking(24), SurelySecret},
		{"API_HEADERS", `{"Version":"2","Authorization":"Bearer ` + randomLooking(24) + `"}`, SurelySecret},
		{"SETTINGS", `[{"login":{"password":"open-sesame"}}]`, LikelySecret},
		{"--header", "X-Api-Key: " + randomLooking(24), SurelySecret},
		{"STORAGE", "Protocol=https;AccountName=a;AccountKey=" + key + ";Suffix=a.test", SurelySecret},
		{"STORAGE", key, LikelySecret},
		{"DB", "host=db.test user=app password=" + randomLooking(24), SurelySecret},
		{"DB", "host=db.test user=app sslmode=require", NotSecret},
		{"", randomLooking(40), LikelySecret},
		{"--token", "open-sesame", LikelySecret},
		{"AUTH_HEADER", "Bearer ${TOKEN}", MaybeSecret},
		{"API_HEADERS", `{"Authorization":"Bearer <token>"}`, MaybeSecret},
		{"API_KEY", "your-key-here", MaybeSecret},
		{"SHEET_ID", randomLooking(48), MaybeSecret},
		{"public_key", key, MaybeSecret},
		{"page_token", key, MaybeSecret},
		{"SORT_KEY", "created", MaybeSecret},
		{"token", "0x" + strings.Repeat("a4F9c07B2e", 4), LikelySecret},
		{"DATABASE", strings.Repeat("a4f9c07b2e", 4), MaybeSecret},
		{"FILTER", base64.StdEncoding.EncodeToString([]byte(`{"state":"open","owner":"somebody"}`)), MaybeSecret},
		{"CLASS", "AbstractSingletonProxyFactoryBean2Impl", MaybeSecret},
		{"MODEL", "large-3-5-latest-20241022", NotSecret},
		{"TITLE", "Basic settings", NotSecret},
		{"KEY_PATH", "/run/key", NotSecret},
	} {
		if got := WeighSecret(c.name, c.value); got != c.want {
			t.Errorf("%s=%s: got %d, want %d", c.name, c.value, got, c.want)
		}
	}
}

func TestRandomKeysAreSeenInAnyEncoding(t *testing.T) {
	const tries = 2000
	source := rand.NewChaCha8([32]byte{})
	for _, c := range []struct {
		name   string
		bytes  int
		encode func([]byte) string
		want   Secrecy
	}{
		{"account_key", 64, base64.StdEncoding.EncodeToString, SurelySecret},
		{"account_key", 16, hex.EncodeToString, SurelySecret},
		{"api_key", 18, base64.RawURLEncoding.EncodeToString, SurelySecret},
		{"STORAGE", 32, base64.StdEncoding.EncodeToString, LikelySecret},
	} {
		missed, key := 0, make([]byte, c.bytes)
		for range tries {
			_, _ = source.Read(key) // it cannot fail
			if WeighSecret(c.name, c.encode(key)) != c.want {
				missed++
			}
		}
		t.Logf("%s of %d bytes: %d of %d missed", c.name, c.bytes, missed, tries)
		if missed > tries*3/100 {
			t.Error("more than 3% were missed")
		}
	}
}
