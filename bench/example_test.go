package bench_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/pdev/pdev/bench"
)

func ExampleRun() {
	names, err := bench.Select("dispatch/")
	if err != nil {
		log.Fatal(err)
	}
	err = bench.Run(context.Background(), names, bench.Config{Window: time.Millisecond}, func(l bench.Line) error {
		fmt.Println(l.Name, "in", l.Unit) // l.Value depends on the machine
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// dispatch/cpu in us
	// dispatch/parallel in us
}

func ExampleCompare() {
	peers, err := bench.Read(strings.NewReader(`
{"name": "allreduce/4MiB", "peer": "gloo", "value": 2400, "unit": "us"}
{"name": "allreduce/4MiB", "peer": "openmpi", "value": 600, "unit": "us"}`))
	if err != nil {
		log.Fatal(err)
	}
	line, err := bench.Compare(bench.Line{Name: "allreduce/4MiB", Peer: "pdev", Value: 400, Unit: "us"}, peers)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%vx %s\n", line.Ratio, line.Rival)
	// Output: 1.5x openmpi
}
