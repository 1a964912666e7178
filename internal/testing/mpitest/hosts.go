package mpitest

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/testenv"
)

// The two hosts are joined to each other by a veth pair, and to nothing else.
const hostInterface = "veth0"

var hostAddresses = [2]string{"198.18.0.1", "198.18.0.2"}

// twoHosts is two sets of namespaces. They have no names, so they vanish with their processes.
type twoHosts struct {
	holders [2]int // a process in each
	agent   string // a script that stands in for ssh
}

func newTwoHosts(t testing.TB, rate string) *twoHosts {
	t.Helper()
	h := &twoHosts{agent: filepath.Join(t.TempDir(), "agent")}
	var asRoot []string
	if os.Geteuid() != 0 {
		asRoot = []string{"unshare", "--user", "--map-root-user"}
	}
	h.holders[0] = holdNamespaces(t, asRoot, "host-a")
	h.holders[1] = holdNamespaces(t, h.enter(0, ""), "host-b")

	setUp := func(host int, script string) {
		args := append(h.enter(host, ""), "sh", "-ec", script)
		if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			testenv.Missing(t, fmt.Sprintf("cannot join two network namespaces (it needs iproute2): %v: %s", err, out))
		}
	}
	setUp(0, fmt.Sprintf("ip link add %s type veth peer name %[1]s netns %d", hostInterface, h.holders[1]))
	for host, address := range hostAddresses {
		setUp(host, fmt.Sprintf("ip link set lo up; ip address add %s/24 dev %s; ip link set %[2]s up",
			address, hostInterface))
		if rate != "" {
			setUp(host, "tc qdisc add dev "+hostInterface+" root tbf rate "+rate+" burst 128k latency 50ms")
		}
	}
	for host := range hostAddresses { // a link takes a moment to come up, and UCX ignores it until then
		const isUp = "ip link show " + hostInterface + " | grep -q 'state UP'"
		setUp(host, "for try in $(seq 100); do "+isUp+" && exit; sleep 0.05; done; false")
	}

	// The agent runs on the first host, and so is already in the user namespace, if there is one.
	script := fmt.Sprintf(`#!/bin/sh
case $1 in
%s) holder=%d ;;
%s) holder=%d ;;
*) echo "no such host: $1" >&2; exit 255 ;;
esac
shift
exec nsenter --target $holder --net --uts --mount sh -c "$*"
`, hostAddresses[0], h.holders[0], hostAddresses[1], h.holders[1])
	if err := os.WriteFile(h.agent, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	return h
}

// holdNamespaces starts a process in new namespaces, which lives until its input is closed.
func holdNamespaces(t testing.TB, prefix []string, hostname string) (pid int) {
	t.Helper()
	// UCX looks for interfaces in sysfs, which shows the network of whoever mounted it.
	script := "mount -t sysfs sysfs /sys; hostname " + hostname + "; echo ready; exec cat"
	args := append(prefix, "unshare", "--net", "--uts", "--mount", "sh", "-ec", script)
	cmd := exec.Command(args[0], args[1:]...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr, cmd.Start()); err != nil {
		testenv.Missing(t, "cannot make network namespaces: "+err.Error())
	}
	stop := func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	}
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		stop()
		testenv.Missing(t, "cannot make network namespaces: "+stderr.String())
	}
	t.Cleanup(stop)
	return cmd.Process.Pid
}

// enter returns the start of a command line that runs on a host, in dir or the current directory.
func (h *twoHosts) enter(host int, dir string) []string {
	dir, _ = filepath.Abs(dir)
	args := []string{"nsenter", "--target", strconv.Itoa(h.holders[host]), "--net", "--uts", "--mount"}
	if os.Geteuid() != 0 {
		args = append(args, "--user", "--preserve-credentials")
	}
	return append(args, "env", "--chdir", dir)
}
