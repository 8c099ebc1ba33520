package daemon

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/coreos/go-systemd/v22/journal"
	"github.com/sirupsen/logrus"
	logrusslog "github.com/sirupsen/logrus/hooks/slog"

	"github.com/mcpsonde/mcpsonde/internal/text/visible"
)

// newLogger writes one line of key=value pairs for each entry to stderr.
func newLogger() *logrus.Logger {
	log := logrus.New()
	inJournal, _ := journal.StderrIsJournalStream()
	text := logrus.TextFormatter{DisableColors: true, FullTimestamp: true, DisableTimestamp: inJournal}
	log.SetFormatter(&lineFormatter{inJournal, &text})
	return log
}

type lineFormatter struct {
	// inJournal leaves the time to the journal, and tells it each line's priority.
	inJournal bool
	text      *logrus.TextFormatter
}

func (f *lineFormatter) Format(entry *logrus.Entry) ([]byte, error) {
	line, err := f.text.Format(entry)
	if err != nil {
		return nil, err
	}
	safe := visible.Line(string(line[:len(line)-1]))
	if !f.inJournal {
		return []byte(safe + "\n"), nil
	}
	priority := journal.PriErr
	switch entry.Level {
	case logrus.WarnLevel:
		priority = journal.PriWarning
	case logrus.InfoLevel:
		priority = journal.PriInfo
	case logrus.DebugLevel:
		priority = journal.PriDebug
	}
	return fmt.Appendf(nil, "<%d>%s\n", priority, safe), nil
}

// riverLog passes on only the queue's warnings and errors.
func riverLog(log *logrus.Logger) slog.Handler { return warningsOnly{logrusslog.NewHandler(log, nil)} }

type warningsOnly struct{ slog.Handler }

func (warningsOnly) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func (t warningsOnly) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warningsOnly{t.Handler.WithAttrs(attrs)}
}
