package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/pdev/pdev/internal/testing/testenv"
)

// onTerminal runs pdev on a pseudo-terminal of its own, and returns all that it wrote.
func onTerminal(t *testing.T, width int, noColour string, args ...string) string {
	t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		testenv.Missing(t, "there are no pseudo-terminals: "+err.Error())
	}
	defer screen.Close()
	fd := int(screen.Fd())
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	if err != nil || unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0) != nil ||
		unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: uint16(width)}) != nil {
		t.Fatal("cannot set up the pseudo-terminal")
	}
	line, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	cmd := command(t, args...)
	cmd.Stdout, cmd.Stderr, cmd.Env = line, line, append(os.Environ(), "TERM=xterm", "NO_COLOR="+noColour)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	line.Close()
	output, _ := io.ReadAll(screen) // it ends in an error when the process does
	if err := cmd.Wait(); err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	return string(output)
}

func TestATerminalGetsColourABarAndACurveThatFit(t *testing.T) {
	args := []string{"train", "--hidden", "8", "--epochs", "2", "--validation", "0.1"}
	colour := regexp.MustCompile("\x1b\\[[0-9]+m")
	if output := onTerminal(t, 80, "", args...); !colour.MatchString(output) {
		t.Errorf("no colour in %q", output)
	}
	output := onTerminal(t, 80, "1", args...)
	expectWords(t, output, "░", "samples/s", " left", "training loss", "└──")
	if colour.MatchString(output) {
		t.Errorf("NO_COLOR is set, and the output is %q", output)
	}
	breaks := regexp.MustCompile("\r|\n|\x1b\\[[02]K")
	for _, line := range breaks.Split(onTerminal(t, 40, "1", args...), -1) {
		if strings.Contains(line, "% ") && strings.Contains(line, "[") && utf8.RuneCountInString(line) > 40 {
			t.Errorf("the bar %q wraps on a narrow terminal", line)
		}
	}
	for _, line := range breaks.Split(output, -1) {
		if utf8.RuneCountInString(line) > 80 && !strings.HasPrefix(line, "data:") && !strings.HasPrefix(line, "done:") {
			t.Errorf("%q wraps", line)
		}
	}
}
