// Pdev trains neural networks on every CPU core, and on many machines under MPI.
//
//	pdev train                                  an MLP on the embedded digits
//	pdev train --data t.csv --out m.safetensors a model of your own table
//	pdev predict m.safetensors --data new.csv
//
// docs/cli.md describes every command and flag.
package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	// A closed pipe becomes an error of the write, so that a run can still save and stop.
	signal.Ignore(syscall.SIGPIPE)
	limitGarbage()
	a := newApp(os.Stdout, os.Stderr)
	os.Exit(a.execute(newRootCommand(a), os.Args[1:]))
}

func newRootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "pdev",
		Short: "Train neural networks on every CPU core",
		Long: `Pdev trains neural networks on every CPU core, and on many machines under mpirun or srun.

Results go to standard output, and progress and logs to standard error. The exit
status is 0 for success, 2 for a wrong call and 1 for any other failure.`,
		Example: `  pdev train
  pdev train --data penguins.csv --label species --out penguins.safetensors
  pdev predict penguins.safetensors --data new.csv`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	a.addFlags(root)
	addVersion(a, root)
	root.AddCommand(
		newTrainCommand(a), newEvalCommand(a), newPredictCommand(a), newGenerateCommand(a), newEmbedCommand(a),
		newTokenizeCommand(a), newInspectCommand(a), newRunCommand(a), newExportCommand(a),
		newDevicesCommand(a), newDoctorCommand(a), newBenchCommand(a), newCompletionCommand(a),
	)
	root.SetHelpCommand(newHelpCommand())
	return root
}
