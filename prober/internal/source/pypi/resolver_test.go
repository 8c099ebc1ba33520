package pypi

import "testing"

func TestADependencyFromGitIsNamedAsTheCause(t *testing.T) {
	const output = "error: Failed to download and build `kin @ git+https://me:pw@forge.invalid/kin`\n" +
		"  cause: Git operation failed\n"
	if got := causeIn(output); got != `kin is to come from "git+https://forge.invalid/kin", which is not the index` {
		t.Errorf("the cause is %q", got)
	}
}
