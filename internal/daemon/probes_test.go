package daemon

import (
	"errors"
	"testing"
	"time"
)

func TestOnlyAnOverdueResultMakesTheDaemonBlind(t *testing.T) {
	var l writeFailures
	full := errors.New("the disk is full")
	l.note("slow", time.Hour, full)
	if l.storeFailing() {
		t.Error("one failed write is blindness")
	}
	l.note("overdue", -time.Second, full)
	l.note("another", time.Hour, nil)
	if !l.storeFailing() {
		t.Error("another task's success hides a failed write")
	}
	l.note("overdue", time.Hour, nil)
	if l.storeFailing() {
		t.Error("the store still counts as failing once the result is stored")
	}
}
