package device_test

import (
	"fmt"

	"github.com/pdev/pdev/device"
)

func ExampleParseName() {
	name, err := device.ParseName("/task:1/CPU:3")
	fmt.Println(name, err)
	// Output: /job:localhost/replica:0/task:1/device:CPU:3 <nil>
}
