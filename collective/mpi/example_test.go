package mpi_test

import (
	"fmt"
	"log"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/collective/mpi"
)

// Under mpirun -np 4 this prints 400 rows on 4 tasks.
func ExampleJoin() {
	cluster, err := mpi.Join(mpi.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()

	mine, total := []int64{100}, []int64{0}
	wait := cluster.StartAllReduce(total, mine, collective.Sum)
	// Computation here overlaps with the transfer.
	if err := wait(); err != nil {
		log.Print(err)
	} else if cluster.Task() == 0 {
		fmt.Println(total[0], "rows on", cluster.Tasks(), "tasks")
	}
	// Output: 100 rows on 1 tasks
}
