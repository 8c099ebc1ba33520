package guard

import (
	"math/rand/v2"
	"time"
)

// backoff doubles from about a second to about half a minute.
func backoff(failures int) time.Duration { return jittered(time.Second << min(failures, 5)) }

// jittered shortens a wait by up to a quarter, so that guards which began together drift apart.
func jittered(d time.Duration) time.Duration { return d - rand.N(d/4+1) }

// sleep is false if done came first.
func sleep(done <-chan struct{}, d time.Duration) bool {
	select {
	case <-done:
		return false
	case <-time.After(d):
		return true
	}
}
