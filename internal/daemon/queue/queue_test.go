package queue

import (
	"slices"
	"testing"

	"github.com/riverqueue/river/rivertype"
)

func TestWhichRunningJobsAreOrphans(t *testing.T) {
	q := &Queue{worker: "this", working: map[int64]bool{3: true}}
	orphans := func() (ids []int64) {
		running := []*rivertype.JobRow{
			{ID: 1, AttemptedBy: []string{"dead", "alive"}},
			{ID: 2, AttemptedBy: []string{"alive", "dead"}},
			{ID: 3, AttemptedBy: []string{"this"}},
			{ID: 4, AttemptedBy: []string{"this"}},
		}
		for _, job := range q.orphans(running, []string{"alive", "this"}) {
			ids = append(ids, job.ID)
		}
		return ids
	}
	// A job of our own that nobody works on may only just have been fetched.
	for _, want := range [][]int64{{2}, {2, 4}} {
		if got := orphans(); !slices.Equal(got, want) {
			t.Errorf("the orphans are %v, want %v", got, want)
		}
	}
}
