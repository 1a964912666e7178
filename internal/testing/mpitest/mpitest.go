// Package mpitest runs a program under the real MPI launchers, for tests.
//
//	mpitest.Each(t, func(t *testing.T, m mpitest.MPI) {
//		run := m.Start(t, mpitest.Job{Tasks: 2, Command: []string{program, "train"}})
//		if code := run.Wait(); code != 0 {
//			t.Fatalf("exit %d:\n%s", code, run.Stderr())
//		}
//	})
//
// All traffic stays on loopback, or inside network namespaces of the test's own.
package mpitest

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/pdev/pdev/internal/testing/testenv"
)

// MPI is an implementation of MPI.
type MPI string

// The system's implementations, by the suffix that Debian gives their launchers.
const (
	OpenMPI MPI = "openmpi"
	MPICH   MPI = "mpich"
)

// Version 5 of each, installed apart from the system's in the folder of that name
// under $PDEV_TEST_MPIS. Nothing but its launcher leads to its library.
const (
	OpenMPI5 MPI = "openmpi5"
	MPICH5   MPI = "mpich5"
)

// Prefix returns the folder that holds bin and lib of OpenMPI5 or MPICH5, or skips the test.
func (m MPI) Prefix(t testing.TB) string {
	t.Helper()
	prefix := filepath.Join(os.Getenv("PDEV_TEST_MPIS"), string(m))
	if _, err := os.Stat(filepath.Join(prefix, "bin", "mpirun")); err != nil {
		testenv.Missing(t, "PDEV_TEST_MPIS names no folder with "+string(m)+"/bin/mpirun: .ci/install makes one")
	}
	return prefix
}

// Network is how tasks reach each other.
type Network int

// The networks.
const (
	SharedMemory Network = iota
	LoopbackTCP
	TwoHosts // TCP between two network namespaces, which take the tasks in turn
)

// Job is what to launch.
type Job struct {
	Tasks   int
	Command []string // the program and its arguments
	Env     []string // NAME=value, for the tasks
	Dir     string
	Network Network
	Rate    string // of the link between two hosts, as tc takes it; empty for no limit
	Bind    bool   // bind each task to a core
}

// Each runs the test as a subtest for each implementation.
func Each(t *testing.T, test func(t *testing.T, m MPI)) {
	for _, m := range []MPI{OpenMPI, MPICH} {
		t.Run(string(m), func(t *testing.T) { test(t, m) })
	}
}

// AtOnce is Each for jobs that mostly wait, as for a timeout or for their launcher. As parallel subtests they
// would each keep a core idle.
func AtOnce(t *testing.T, test func(t *testing.T, m MPI)) {
	var both sync.WaitGroup
	for _, m := range []MPI{OpenMPI, MPICH} {
		both.Go(func() { t.Run(string(m), func(t *testing.T) { test(t, m) }) })
	}
	both.Wait()
}

// Start launches the job, or skips the test if the launcher is missing. The job ends with the test.
func (m MPI) Start(t testing.TB, job Job) *Run {
	t.Helper()
	args := []string{m.launcher(t), "-np", strconv.Itoa(job.Tasks)}
	var hosts *twoHosts
	if job.Network == TwoHosts {
		hosts = newTwoHosts(t, job.Rate)
	}
	if m == OpenMPI || m == OpenMPI5 {
		args = append(args, m.openMPIFlags(job, hosts)...)
	} else {
		args = append(args, mpichFlags(job, hosts)...)
	}
	args = append(args, job.Command...)
	if hosts != nil {
		args = append(hosts.enter(0, job.Dir), args...)
	}
	// Launchers that share a session directory trip over each other. The name is short, for sockets.
	session, err := os.MkdirTemp("", "mpi")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(session) })
	return start(t, args, job.Dir,
		"OMPI_MCA_orte_tmpdir_base="+session, "PRTE_MCA_prte_tmpdir_base="+session,
		"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1")
}

func (m MPI) launcher(t testing.TB) string {
	t.Helper()
	if m == OpenMPI5 || m == MPICH5 {
		return filepath.Join(m.Prefix(t), "bin", "mpirun")
	}
	if path, err := exec.LookPath("mpirun." + string(m)); err == nil {
		return path
	}
	version, _ := exec.CommandContext(context.Background(), "mpirun", "--version").Output()
	if !bytes.Contains(version, []byte(map[MPI]string{OpenMPI: "Open MPI", MPICH: "HYDRA"}[m])) {
		testenv.Missing(t, "there is no mpirun of "+string(m)+": install Debian's openmpi-bin and mpich")
	}
	return "mpirun"
}

func (m MPI) openMPIFlags(job Job, hosts *twoHosts) []string {
	flags := []string{"--oversubscribe", "--bind-to", "none"}
	if job.Bind {
		flags[2] = "core:overload-allowed"
	}
	iface, transports := "lo", "self,tcp"
	if job.Network == SharedMemory {
		transports = "^tcp,openib,ofi,uct,usnic"
	}
	if hosts != nil {
		iface = hostInterface
		flags = append(flags, "--host", strings.Join(hostAddresses[:], ","), "--map-by", "node",
			"--mca", "plm_rsh_agent", hosts.agent)
	}
	flags = append(flags, "--mca", "pml", "ob1", "--mca", "btl", transports, "--mca", "btl_tcp_if_include", iface)
	if m == OpenMPI || hosts != nil { // version 5 refuses loopback here, and on one host it sends nothing this way
		flags = append(flags, "--mca", "oob_tcp_if_include", iface)
	}
	for _, variable := range job.Env {
		flags = append(flags, "-x", variable)
	}
	return flags
}

func mpichFlags(job Job, hosts *twoHosts) []string {
	iface, flags := "lo", []string{"-localhost", "127.0.0.1", "-launcher", "fork", "-hosts", "127.0.0.1"}
	if hosts != nil {
		iface, flags = hostInterface, []string{"-localhost", hostAddresses[0], "-launcher", "rsh",
			"-launcher-exec", hosts.agent, "-hosts", strings.Join(hostAddresses[:], ",")}
	}
	if job.Bind {
		flags = append(flags, "-bind-to", "core")
	}
	// MPICH is built on either UCX or libfabric.
	env := []string{"UCX_NET_DEVICES=" + iface, "FI_TCP_IFACE=" + iface}
	if job.Network != SharedMemory {
		env = append(env, "MPIR_CVAR_NOLOCAL=1", "UCX_TLS=self,tcp", "FI_PROVIDER=tcp")
	}
	for _, variable := range append(env, job.Env...) {
		name, value, _ := strings.Cut(variable, "=")
		flags = append(flags, "-genv", name, value)
	}
	return flags
}
