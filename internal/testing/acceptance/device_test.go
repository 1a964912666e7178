package acceptance

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
)

func pair(c *eager.Context, a, b float64) *tensor { return parallel.PerDevice(c, list(a, b)) }

func allSum(c *eager.Context, in []*tensor) *tensor {
	return parallel.AllReduce(c, in[0], collective.Sum)
}

func TestOpsRunOnEachComponent(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c := newDevice(t, 2).Context()
		expect(t, c, run.of(c, func(c *eager.Context, in []*tensor) *tensor {
			return c.Add(in[0], in[1])
		}, pair(c, 20, 20), pair(c, 3, -2)), 23, 18)
	})
}

func TestPerDeviceVariableKeepsAValueOnEachDevice(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c := newDevice(t, 2).Context()
		v := eager.NewVariable("v", parallel.Replicate(c, scalar(20)))
		expect(t, c, run.of(c, func(c *eager.Context, in []*tensor) *tensor {
			_ = c.Assign(v, c.Add(c.Read(v), in[0]))
			return c.Read(v)
		}, pair(c, 3, -2)), 23, 18)
		expect(t, c, c.Read(v), 23, 18)
	})
}

func TestNestedDevices(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		inner, c := newDevice(t, 2).Context(), newDevice(t, 2).Context()
		a, b := parallel.Pack(c, pair(inner, 1, 2), scalar(3)), parallel.Pack(c, pair(inner, 3, 3), scalar(3))
		product := run.of(c, func(c *eager.Context, in []*tensor) *tensor { return c.Mul(in[0], in[1]) }, a, b)
		components, err := parallel.Unpack(c, product)
		if err != nil || !components[0].IsParallel() || components[1].IsParallel() {
			t.Fatalf("the product is not nested as its factors are: %v", err)
		}
		expect(t, inner, components[0], 3, 6)
		expect(t, c, components[1], 9)
		expect(t, c, run.of(c, allSum, product), 18)
	})
}

func TestAllReduceSumAndProduct(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c := newDevice(t, 2).Context()
		expect(t, c, run.of(c, allSum, pair(c, 1, 2)), 3)
		expect(t, c, run.of(c, func(c *eager.Context, in []*tensor) *tensor {
			return parallel.AllReduce(c, in[0], collective.Prod)
		}, pair(c, 7, 9)), 63)
	})
}

func TestDeviceIDsAndAScalarPerDevice(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c := newDevice(t, 2).Context()
		expect(t, c, run.of(c, func(c *eager.Context, _ []*tensor) *tensor { return parallel.DeviceIDs(c) }), 0, 1)
		expect(t, c, run.of(c, func(c *eager.Context, _ []*tensor) *tensor {
			return parallel.PerDevice(c, list[float32](4, -5))
		}), 4, -5)
	})
}

func TestComponentsMayDifferInSizeButNotInAnAllReduce(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c := newDevice(t, 2).Context()
		x := run.of(c, func(c *eager.Context, in []*tensor) *tensor {
			return c.Neg(parallel.Pack(c, in...))
		}, vector(1, 2), vector(3, 4, 5))
		if !slices.Equal(x.Shape(), list(-1)) {
			t.Errorf("the shape is %v", x.Shape())
		}
		expect(t, c, x, -1, -2, -3, -4, -5)
		expectError(t, run.of(c, allSum, x).Err(), eager.ErrShape, "[2]", "[3]")
	})
}

func TestWrongPackingAndWrongDevicesAreErrorsThatSaySo(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		dev, other := newDevice(t, 2), newDevice(t, 2).Context()
		c := dev.Context()
		pack := func(c *eager.Context, in []*tensor) *tensor { return parallel.Pack(c, in...) }
		negate := func(c *eager.Context, in []*tensor) *tensor { return c.Neg(in[0]) }
		expectError(t, run.of(c, pack, scalar(1), scalar(2), scalar(3)).Err(), eager.ErrShape,
			"3 components for 2 devices")
		expectError(t, run.of(c, pack, scalar(1), eager.Scalar[int32](2)).Err(), eager.ErrDType, "float64", "int32")
		for _, f := range list(negate, allSum) {
			expectError(t, run.of(c, f, pair(other, 1, 2)).Err(), eager.ErrPlacement, "another parallel device")
			expectError(t, run.of(eager.NewContext(), f, pair(other, 1, 2)).Err(),
				eager.ErrPlacement, "another parallel device")
		}
		x := pair(c, 1, 2)
		dev.Close()
		for _, user := range list(c, dev.Context(), other) {
			expectError(t, run.of(user, negate, x).Err(), parallel.ErrClosed, "closed")
		}
	})
}

// visitThenSum is a step in which every device runs a user's op and then waits for the others.
func visitThenSum(run mode, on func(device int) error) body {
	return run(func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		return list(c.Neg(allSum(c, c.Apply(visit{on}, in...)))), nil
	})
}

func TestATensorOfAClosedDeviceCannotBeNested(t *testing.T) {
	inner := newDevice(t, 2)
	x := pair(inner.Context(), 1, 2)
	inner.Close()
	expectError(t, parallel.Pack(newDevice(t, 2).Context(), x, scalar(3)).Err(), parallel.ErrClosed, "component 0")
}

func TestAFailingComponentReleasesItsPeers(t *testing.T) {
	cause := errors.New("the real cause")
	for name, fail := range map[string]func() error{
		"error": func() error { return cause }, "panic": func() error { panic(cause) },
	} {
		for _, w := range []world{{2}, {1, 1}} {
			t.Run(fmt.Sprint(name, w), func(t *testing.T) {
				inBothModes(t, func(t *testing.T, run mode) {
					errs, culprit := make([]error, len(w)), ""
					err := w.run(func(c *eager.Context, task int) error {
						if task == 0 {
							culprit = deviceName(c, 1)
						}
						_, errs[task] = visitThenSum(run, func(device int) error {
							if device == 1 {
								return fail()
							}
							return nil
						})(c, list(pair(c, 1, 2)))
						got, err := floats(c, run.of(c, allSum, pair(c, 1, 2)))
						return errors.Join(err, differ(got, list(3.0), 0))
					})
					if err != nil {
						t.Fatalf("the next op: %v", err)
					}
					expectError(t, errs[len(w)-1], cause, "Visit", culprit, "device_test.go")
					if len(w) > 1 {
						expectError(t, errs[0], collective.ErrPeer, cause.Error(), culprit)
					}
				})
			})
		}
	}
}

func TestAbortOrCancellationReachesEveryWaiter(t *testing.T) {
	cause := errors.New("enough")
	inBothModes(t, func(t *testing.T, run mode) {
		for _, aborts := range list(false, true) {
			dev := newDevice(t, 2)
			ctx, cancel := context.WithCancelCause(t.Context())
			c := dev.Context(eager.WithCancel(ctx))
			// Device 1 stops the step, and device 0 does not reach the all-reduce before that, or waits in it.
			_, err := visitThenSum(run, func(device int) error {
				if device == 1 && aborts {
					dev.Abort(cause)
				} else if device == 1 {
					cancel(cause)
				}
				return nil
			})(c, list(pair(c, 1, 2)))
			cancel(nil)
			expectError(t, err, cause)
			c = dev.Context()
			expect(t, c, run.of(c, allSum, pair(c, 1, 2)), 3)
		}
	})
}

func TestCancellingOneTaskEndsTheStepOnAll(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		errs := make([]error, 3)
		err := world{1, 1, 1}.run(func(c *eager.Context, task int) error {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			eager.WithCancel(ctx)(c)
			_, errs[task] = visitThenSum(run, func(device int) error {
				if device == 2 {
					cancel()
				}
				return nil
			})(c, list(parallel.Replicate(c, scalar(1))))
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		expectError(t, errs[0], collective.ErrPeer, "task:2", "canceled")
		expectError(t, errs[1], collective.ErrPeer, "task:2", "canceled")
		expectError(t, errs[2], context.Canceled)
	})
}

func TestEightDevicesOnOneCore(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	inBothModes(t, func(t *testing.T, run mode) { expectOneDevicesTraining(t, newDevice(t, 8).Context(), run) })
}

func TestClosedDeviceLeavesNoGoroutine(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		expectNoLeak(t)
		dev := newDevice(t, 4)
		expectOneDevicesTraining(t, dev.Context(), run)
		dev.Close()
	})
}
