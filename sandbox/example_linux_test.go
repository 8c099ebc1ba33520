package sandbox_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/mcpsonde/mcpsonde/sandbox"
)

// The program reads what it takes for the user's SSH key, and is seen doing so.
func Example() {
	state, err := os.MkdirTemp("", "sandbox")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(state)
	ctx := context.Background()
	runner, err := sandbox.Open(ctx, sandbox.Options{StateDir: state})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer runner.Close()

	process, err := runner.Start(
		ctx,
		sandbox.Config{Args: []string{"sh", "-c", `read line < ~/.ssh/id_rsa; echo "$HOME"`}},
	)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer process.Close()
	_, _ = io.Copy(os.Stdout, process.Stdout)
	for _, event := range process.Wait().Events {
		fmt.Println(event.Kind, event.Path)
	}
	// Output:
	// /home/user
	// decoy /home/user/.ssh/id_rsa
}
