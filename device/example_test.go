package device_test

import (
	"fmt"
	"log"

	"github.com/pdev/pdev/device"
)

func ExampleWorkers_Run() {
	workers, err := device.NewWorkers(4, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer workers.Close()
	squares := make([]int, workers.Len())
	workers.Run(len(squares), func(worker int) { squares[worker] = worker * worker })
	fmt.Println(squares)
	// Output: [0 1 4 9]
}

func ExampleParseName() {
	name, err := device.ParseName("/task:1/CPU:3")
	fmt.Println(name, err)
	// Output: /job:localhost/replica:0/task:1/device:CPU:3 <nil>
}
