package recorder

import (
	"context"
	"io"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
)

// Stdio returns a session, not yet opened, over a server's pipes.
func Stdio(ctx context.Context, c Config, stdout io.Reader, stdin io.WriteCloser) *Session {
	s := newSession(ctx, c, time.Second)
	receipts, w := io.Pipe()
	wire := transport.NewIO(receipts, stdin, nil)
	transport.WithCommandLogger(quiet())(wire)
	wire.SetRequestHandler(s.answer)
	s.wire = wire
	context.AfterFunc(s.life, func() { w.Close() })
	go func() {
		defer s.end(ErrClosed)
		s.lines(stdout, func(line []byte) bool {
			for _, receipt := range s.admit(line, 0) {
				if _, err := io.WriteString(w, receipt+"\n"); err != nil {
					return false
				}
			}
			return true
		})
	}()
	if err := wire.Start(s.life); err != nil {
		s.end(err)
	}
	return s
}
