package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// addVersion gives the root a --version that, unlike cobra's own, honours --json.
func addVersion(a *app, root *cobra.Command) {
	asked := root.Flags().Bool("version", false, "print the version")
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		if !*asked {
			return cmd.Help()
		}
		version := "(devel)"
		if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
			version = info.Main.Version
		}
		platform := runtime.GOOS + "/" + runtime.GOARCH
		if a.json {
			return a.emit(map[string]string{"version": version, "go": runtime.Version(), "platform": platform})
		}
		a.out.Printf("pdev %s %s %s\n", version, runtime.Version(), platform)
		return nil
	}
}
