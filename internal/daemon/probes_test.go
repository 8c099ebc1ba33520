package daemon

import (
	"errors"
	"testing"
	"time"
)

func TestOnlyAnOverdueResultMakesTheDaemonBlind(t *testing.T) {
	var l losses
	full := errors.New("the disk is full")
	if l.note("slow", time.Hour, full); l.blind() {
		t.Error("one failed write is blindness")
	}
	l.note("overdue", -time.Second, full)
	if l.note("another", time.Hour, nil); !l.blind() {
		t.Error("another task's success hides a loss")
	}
	if l.note("overdue", time.Hour, nil); l.blind() {
		t.Error("it stays blind once the result is stored")
	}
}
