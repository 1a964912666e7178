package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestItLearnsTheDigits(t *testing.T) {
	path := filepath.Join(t.TempDir(), "stdout")
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	stdout := os.Stdout
	os.Stdout = file
	main()
	os.Stdout = stdout

	printed, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var accuracy float64
	if _, err := fmt.Sscanf(string(printed), "test accuracy: %g", &accuracy); err != nil || !(accuracy >= 0.95) {
		t.Errorf("it printed %q (%v); want an accuracy of 0.95 or more", printed, err)
	}
}
