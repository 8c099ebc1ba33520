package daemon

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/app/describe"
	"github.com/mcpsonde/mcpsonde/internal/buildinfo"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

// webhook is a receiver. Its URL may be a secret, so it goes by id.
type webhook struct {
	id     string
	url    *url.URL
	slack  bool
	signer *standardwebhooks.Webhook
	via    http.RoundTripper
}

const deliveriesAtOnce = 4

// queue is the webhook's own, so that one which hangs delays no other.
func (h webhook) queue() string { return webhookQueue + "-" + h.id }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:8])
}

func openWebhooks(c *config.Config) ([]webhook, error) {
	via, err := c.Transport()
	if err != nil {
		return nil, err
	}
	hooks := make([]webhook, len(c.Webhooks))
	for i, settings := range c.Webhooks {
		if hooks[i], err = openWebhook(settings); err != nil {
			return nil, fmt.Errorf("webhook %d: %w", i+1, err)
		}
		hooks[i].via = via
	}
	return hooks, nil
}

func openWebhook(settings config.Webhook) (webhook, error) {
	hook := webhook{id: digest(settings.URL + settings.Format), slack: settings.Format == "slack"}
	address, err := config.Expand(settings.URL)
	if err != nil {
		return hook, err
	}
	if !config.IsWebURL(address) {
		return hook, errors.New("the url must begin with https:// or http://")
	}
	hook.url, _ = url.Parse(address)
	secret, err := config.Expand(settings.Secret)
	if err != nil || settings.Secret == "" {
		return hook, err
	}
	if hook.signer, err = standardwebhooks.NewWebhook(secret); err != nil || secret == "" {
		return hook, errors.New(
			"the secret must be whsec_ and then base64; make one with: echo whsec_$(openssl rand -base64 24)",
		)
	}
	return hook, nil
}

// send posts an event. On failure it also returns any wait that the receiver asked for.
func (h webhook) send(ctx context.Context, e trust.Event, link string) (time.Duration, error) {
	body, err := h.payload(e, link)
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url.String(), bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "mcpsonde/"+buildinfo.Version())
	// The same for every attempt, so that a receiver can tell a repeat.
	id, now := fmt.Sprintf("evt_%d_%d", e.At.Unix(), e.ID), time.Now()
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if h.signer != nil {
		signature, err := h.signer.Sign(id, now, body)
		if err != nil {
			return 0, err
		}
		request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	}
	// A bare transport follows no redirect, and keeps the URL out of its errors.
	response, err := h.via.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode >= 200 && response.StatusCode < 300 {
		return 0, nil
	}
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	return time.Duration(seconds) * time.Second, fmt.Errorf("the receiver answered %d", response.StatusCode)
}

func (h webhook) payload(e trust.Event, link string) ([]byte, error) {
	if h.slack {
		// A server's text stays inside code spans, where Slack makes no link or mention.
		quote := func(text string) string {
			return "`" + strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'").Replace(visible.Line(text)) + "`"
		}
		text := quote(describe.EventTitle(e))
		if summary := describe.EventSummary(e); summary != "" {
			text += "\n" + quote(visible.Cut(summary, 500))
		}
		return json.Marshal(struct {
			Text        string `json:"text"`
			UnfurlLinks bool   `json:"unfurl_links"`
		}{Text: text + "\n<" + strings.ReplaceAll(link, "&", "&amp;") + "|Review it in mcpsonde>"})
	}
	type data struct {
		trust.Event
		URL string `json:"url"`
	}
	var b bytes.Buffer
	err := visible.WriteJSON(&b, struct {
		Type      string    `json:"type"`
		Timestamp time.Time `json:"timestamp"`
		Data      data      `json:"data"`
	}{"server." + string(e.Type), e.At, data{e, link}})
	return b.Bytes(), err
}
