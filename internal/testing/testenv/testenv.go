// Package testenv decides what a test does when the machine lacks something it needs.
package testenv

import (
	"os"
	"runtime/debug"
	"slices"
	"testing"
)

// Missing skips the test with the reason, or fails it when CI=true, where
// everything is installed and a skip would hide a broken set-up.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if Thorough() {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// Race reports whether the race detector is built in.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Long skips a test under -short. It is for those that the race detector slows much and learns nothing from.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("too long for -short")
	}
}

// Thorough reports whether sweeps are to try all their cases, as they do when CI=true. Otherwise the largest try a
// part, so that go test ./... stays quick.
func Thorough() bool { return os.Getenv("CI") == "true" }
