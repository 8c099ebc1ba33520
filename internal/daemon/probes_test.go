package daemon

import (
	"errors"
	"testing"
	"time"
)

func TestOnlyAnOverdueResultMakesTheDaemonBlind(t *testing.T) {
	var l losses
	full := errors.New("the disk is full")
	l.note("slow", time.Hour, full)
	if l.blind() {
		t.Error("one failed write is blindness")
	}
	l.note("overdue", -time.Second, full)
	l.note("another", time.Hour, nil)
	if !l.blind() {
		t.Error("another task's success hides a loss")
	}
	l.note("overdue", time.Hour, nil)
	if l.blind() {
		t.Error("it stays blind once the result is stored")
	}
}
