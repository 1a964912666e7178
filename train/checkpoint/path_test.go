package checkpoint_test

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/checkpoint"
)

func put(store checkpoint.Store, text string, failure error) error {
	return store.Replace(func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return errors.Join(err, failure)
	})
}

func wantFolder(t *testing.T, path, text string, files int) {
	t.Helper()
	if got, entries := string(expect.Must(os.ReadFile(path))),
		expect.Must(os.ReadDir(filepath.Dir(path))); got != text || len(entries) != files {
		t.Errorf("the file has %q and its folder %v, want %q and %d files", got, entries, text, files)
	}
}

func TestAFailedWriteLeavesThePreviousFile(t *testing.T) {
	path, full := filepath.Join(t.TempDir(), strings.Repeat("n", 250)), errors.New("no space left on device")
	store := checkpoint.Path(path)
	expect.Must(0, put(store, "old", nil))
	expect.ErrorIs(t, put(store, "ne", full), full, "cannot write "+path)
	expect.Must(0, checkpoint.Check(store))
	wantFolder(t, path, "old", 1)
}

func TestKillsDuringASaveLeaveThePreviousFileAndNoPile(t *testing.T) {
	const variable = "PDEV_TEST_SAVE_TO"
	if path := os.Getenv(variable); path != "" {
		expect.Must(0, checkpoint.Path(path).Replace(func(w io.Writer) error {
			expect.Must(io.WriteString(io.MultiWriter(w, os.Stdout), "half\n"))
			expect.Must(io.ReadAll(os.Stdin)) // until the kill
			return errors.New("not killed")
		}))
	}
	path := filepath.Join(t.TempDir(), "run")
	expect.Must(0, put(checkpoint.Path(path), "old", nil))
	for range 3 {
		child := exec.Command(expect.Must(os.Executable()), "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+path)
		expect.Must(child.StdinPipe())
		output := bufio.NewReader(expect.Must(child.StdoutPipe()))
		if err := child.Start(); err != nil {
			t.Skipf("the test cannot run itself, as under an emulator: %v", err)
		}
		expect.Must(output.ReadString('\n'))
		expect.Must(0, child.Process.Kill())
		_ = child.Wait()
		wantFolder(t, path, "old", 2)
	}
	expect.Must(0, put(checkpoint.Path(path), "new", nil))
	wantFolder(t, path, "new", 1)
}

func TestLinksAndPermissionsSurvive(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("links need privileges, and there are no modes")
	}
	folder := t.TempDir()
	target, link := filepath.Join(folder, "target"), filepath.Join(folder, "link")
	expect.Must(0, os.Symlink("target", link))
	expect.Must(0, put(checkpoint.Path(link), "old", nil))
	expect.Must(0, os.Chmod(target, 0o600))
	expect.Must(0, put(checkpoint.Path(link), "new", nil))
	wantFolder(t, target, "new", 2)
	if mode := expect.Must(os.Stat(target)).Mode().Perm(); mode != 0o600 || expect.Must(os.Readlink(link)) != "target" {
		t.Errorf("the mode is %v, or the link is gone", mode)
	}
}

func TestPathsThatCannotBeWritten(t *testing.T) {
	folder := t.TempDir()
	expect.Must(0, os.WriteFile(filepath.Join(folder, "file"), nil, 0o666))
	for _, path := range []string{
		"", folder, folder + "/", filepath.Join(folder, "none", "m"), filepath.Join(folder, "file", "m"),
	} {
		expect.Error(t, checkpoint.Check(checkpoint.Path(path)), "cannot write "+path)
	}
	_, err := checkpoint.Open(checkpoint.Path(folder))
	expect.Error(t, err, "is a folder")
}
