package eager_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/cluster/localcluster"
	"github.com/pdev/pdev/parallel"
)

func ExampleTensor_String() {
	c := eager.NewContext()
	fmt.Println(eager.FromSlice([]float32{1, -2.5, 3, 40}, 2, 2))
	fmt.Println(c.Range(eager.Int64, 0, 1e6, 1))
	// Output:
	// float32[2 2]
	// [[   1 -2.5]
	//  [   3   40]]
	// int64[1000000] [0 1 2 ... 999997 999998 999999]
}

func TestTensorsPrintReadably(t *testing.T) {
	dev, err := parallel.New(parallel.Config{Devices: 2})
	if err != nil {
		t.Fatal(err)
	}
	defer dev.Close()
	inner, err := parallel.New(parallel.Config{Devices: 2})
	if err != nil {
		t.Fatal(err)
	}
	defer inner.Close()
	c := dev.Context()
	count := func(n float64, shape ...int) *eager.Tensor { return c.Reshape(c.Range(eager.Int32, 0, n, 1), shape...) }
	name := dev.Names()[1].String()
	for want, x := range map[string]*eager.Tensor{
		"float32[] 0.1":                          eager.Scalar[float32](0.1),
		"float64[4] [NaN -Inf 1e-30 0.33333333]": vectorOf(math.NaN(), math.Inf(-1), 1e-30, 1.0/3),
		"int64[1] [9223372036854775807]":         vectorOf[int64](math.MaxInt64),
		"bool[2] [true false]":                   vectorOf(true, false),
		"uint8[3 0] []":                          eager.FromSlice([]uint8{}, 3, 0),
		"<failed: no data>":                      eager.Fail(errors.New("no data")),

		"int32[2 2 1]\n[[[0]\n  [1]]\n\n [[2]\n  [3]]]": count(4, 2, 2, 1),
		"int32[7 200]\n" +
			"[[   0    1    2 ...  197  198  199]\n [ 200  201  202 ...  397  398  399]\n" +
			" [ 400  401  402 ...  597  598  599]\n ...\n" +
			" [ 800  801  802 ...  997  998  999]\n [1000 1001 1002 ... 1197 1198 1199]\n" +
			" [1200 1201 1202 ... 1397 1398 1399]]": count(1400, 7, 200),

		"⟨int32[2] [0 1], int32[1] [2]⟩":                  parallel.Shard(c, count(3, 3)),
		"⟨int32[2 1]\n [[0]\n  [1]],\n int32[1 1] [[2]]⟩": parallel.Shard(c, count(3, 3, 1)),
		"⟨⟨int32[] 1, int32[] 2⟩, int32[] 3⟩": parallel.Pack(c,
			parallel.PerDevice(inner.Context(), []int32{1, 2}), eager.Scalar[int32](3)),
		"int32[1] on " + name + " [0]": parallel.CopyTo(c, count(1, 1), name),
	} {
		if got := x.String(); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
	if got := (*eager.Tensor)(nil).String(); !strings.Contains(got, "nil") {
		t.Errorf("a nil tensor prints as %q", got)
	}
	for line := range strings.Lines(count(1000, -1).String()) {
		if len(line) > 81 {
			t.Errorf("a line has %d characters", len(line))
		}
	}
	if got := c.Fill(eager.Uint8, 0, slices.Repeat([]int{2}, 20)...).String(); strings.Count(got, "0") > 2000 {
		t.Errorf("many short axes print %d elements", strings.Count(got, "0"))
	}
	var traced string
	_, err = c.Call(eager.NewFunction("print", func(_ *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		traced = in[0].String()
		return in, nil
	}), parallel.Shard(c, count(3, 3)))
	if want := "int32[-1] <traced, parallel on 2 devices>"; err != nil || traced != want {
		t.Errorf("got %q, %v; want %q", traced, err, want)
	}
}

func TestAnotherTasksComponentPrintsAsRemote(t *testing.T) {
	printed := make(chan string)
	for _, cluster := range localcluster.New(2) {
		go func() {
			text := ""
			defer func() { printed <- text }()
			dev, err := parallel.New(parallel.Config{Devices: 1, Cluster: cluster})
			if err != nil {
				text = err.Error()
				return
			}
			defer dev.Close()
			text = parallel.PerDevice(dev.Context(), []int32{7, 8}).String()
		}()
	}
	got := []string{<-printed, <-printed}
	slices.Sort(got)
	want := []string{
		"⟨int32[] 7, int32[] on /job:worker/replica:0/task:1/device:CPU:0 <remote>⟩",
		"⟨int32[] on /job:worker/replica:0/task:0/device:CPU:0 <remote>, int32[] 8⟩",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
