package cli

import (
	"iter"
	"runtime"
)

// inOrder works on a few inputs at a time, and yields the results in the
// inputs' order as soon as each is ready.
func inOrder[In, Out any](inputs []In, work func(In) (Out, error)) iter.Seq2[Out, error] {
	type result struct {
		out Out
		err error
	}
	return func(yield func(Out, error) bool) {
		results := make([]chan result, len(inputs))
		for i := range results {
			results[i] = make(chan result, 1)
		}
		slots, stopped := make(chan struct{}, min(runtime.NumCPU(), 8)), make(chan struct{})
		defer close(stopped)
		go func() {
			for i, in := range inputs {
				select {
				case slots <- struct{}{}:
				case <-stopped:
					return
				}
				go func() {
					defer func() { <-slots }()
					out, err := work(in)
					results[i] <- result{out, err}
				}()
			}
		}()
		for _, ready := range results {
			if r := <-ready; !yield(r.out, r.err) {
				return
			}
		}
	}
}
