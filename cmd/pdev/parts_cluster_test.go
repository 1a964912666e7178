//go:build linux && !nompi

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/mpitest"
)

func TestTasksNameAPartThatIsDamagedOrHasChanged(t *testing.T) {
	t.Parallel()
	sound, damaged, changed := classParts(t), classParts(t), classParts(t)
	expect.Must(0, os.WriteFile(filepath.Join(damaged, "y=2/part-0.csv"), []byte("a,b\n1,2\n3\n"), 0o666))
	expect.Must(0, os.WriteFile(filepath.Join(changed, "y=0/part-0.csv"), []byte("a,b\n1,2\n3,4\n"), 0o666))
	args := []string{"train", "--hidden", "4", "--checkpoint"}
	saved := filepath.Join(t.TempDir(), "state")
	succeed(t, with(args, saved, "--data", sound, "--steps", "2")...)
	mpitest.Each(t, func(t *testing.T, m mpitest.MPI) {
		t.Parallel()
		args := with(args, writeFile(t, "state", string(readFile(t, saved))), "--steps", "4")
		apart := fmt.Sprintf(`if [ $task = 1 ]; then set -- "$@" --data '%s'; else set -- "$@" --data '%s'; fi`,
			damaged, sound)
		expectEnd(t, m.Start(t, job(2, apart, args...)), "task:1", "y=2/part-0.csv", "line 3")
		expectEnd(t, m.Start(t, job(2, ":", with(args, "--data", changed)...)), `"y=0/part-0.csv" has changed`)
	})
}
