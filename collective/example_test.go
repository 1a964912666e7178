package collective_test

import (
	"context"
	"fmt"
	"log"
	"sync"

	"github.com/pdev/pdev/collective"
)

func ExampleReduce() {
	dst := make([]int32, 2)
	collective.Reduce(nil, collective.Prod, dst, [][]int32{{7, 2}, {9, 5}})
	fmt.Println(dst)
	// Output: [63 10]
}

func ExampleAllReduce() {
	gradients := [][]float32{{1, 10}, {2, 20}}
	group, err := collective.NewGroup(len(gradients), nil)
	if err != nil {
		log.Fatal(err)
	}
	var ranks sync.WaitGroup
	for i, mine := range gradients {
		ranks.Go(func() {
			err := collective.AllReduce(context.Background(), group.Rank(i), collective.Sum, mine, mine)
			if err != nil {
				log.Print(err)
			}
		})
	}
	ranks.Wait()
	fmt.Println(gradients)
	// Output: [[3 30] [3 30]]
}
