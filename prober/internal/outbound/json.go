package outbound

import (
	"context"
	"io"
	"net/http"
)

// FetchJSON is [Fetch] for a JSON document of at most so many bytes, which it
// returns as sent.
func FetchJSON(ctx context.Context, client *http.Client, address string, most int64) (data []byte, err error) {
	err = Fetch(ctx, client, address, http.Header{"Accept": {"application/json"}}, func(r *http.Response) error {
		data, err = io.ReadAll(http.MaxBytesReader(nil, r.Body, most))
		return err
	})
	return data, err
}
