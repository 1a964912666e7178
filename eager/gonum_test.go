package eager_test

import (
	"errors"
	"fmt"
	"log"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
)

func ExampleFromMatrix() {
	c := eager.NewContext()
	x := eager.FromMatrix(mat.NewDense(2, 2, []float64{1, 2, 3, 4}))
	square, err := eager.ToMatrix(c.MatMul(x, x))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(square.RawRowView(0), mat.Trace(square))
	// Output: [7 10] 29
}

func TestAnyGonumMatrixIsCopied(t *testing.T) {
	m := mat.NewDense(2, 3, []float64{1, 2, 3, 4, 5, 6})
	rows := []struct {
		name      string
		got, want *eager.Tensor
	}{
		{"transposed", eager.FromMatrix(m.T()), matrixOf[float64](3, 1, 4, 2, 5, 3, 6)},
		{"sliced", eager.FromMatrix(m.Slice(0, 2, 1, 3)), matrixOf[float64](2, 2, 3, 5, 6)},
		{"symmetric", eager.FromMatrix(mat.NewSymDense(2, []float64{1, 2, 99, 3})), matrixOf[float64](2, 1, 2, 2, 3)},
		{"triangular", eager.FromMatrix(mat.NewTriDense(2, mat.Upper, []float64{1, 2, 99, 3})),
			matrixOf[float64](2, 1, 2, 0, 3)},
		{"empty", eager.FromMatrix(new(mat.Dense)), eager.FromSlice([]float64{}, 0, 0)},
		{"column", eager.FromVector(m.ColView(1)), vectorOf[float64](2, 5)},
		{"row", eager.FromVector(m.ColView(2).(*mat.VecDense).TVec()), vectorOf[float64](3, 6)},
	}
	m.Zero()
	for _, row := range rows {
		expect.Tensor(t, row.name, row.got, row.want, 0)
	}
}

func TestTensorsBecomeGonumMatrices(t *testing.T) {
	m, err := eager.ToMatrix(matrixOf[float32](2, 1, 2, 3, 4, 5, 6))
	if err != nil || !mat.Equal(m, mat.NewDense(2, 3, []float64{1, 2, 3, 4, 5, 6})) {
		t.Errorf("ToMatrix: got %v, %v", m, err)
	}
	x := vectorOf[float64](1, 2)
	v, err := eager.ToVector(x)
	if err != nil || !mat.Equal(v, mat.NewVecDense(2, []float64{1, 2})) {
		t.Fatalf("ToVector: got %v, %v", v, err)
	}
	v.Zero()
	expect.Tensor(t, "after its copy changed", x, vectorOf[float64](1, 2), 0)
}

func TestGonumConversionsRefuseWhatDoesNotFit(t *testing.T) {
	toMatrix := func(x *eager.Tensor) error { _, err := eager.ToMatrix(x); return err }
	cause := errors.New("the cause")
	for i, row := range []struct{ got, want error }{
		{eager.FromMatrix(nil).Err(), eager.ErrValue},
		{eager.FromVector(nil).Err(), eager.ErrValue},
		{eager.FromMatrix((*mat.Dense)(nil)).Err(), eager.ErrValue},
		{toMatrix(vectorOf(1.0)), eager.ErrShape},
		{toMatrix(eager.FromSlice([]float64{}, 0, 2)), eager.ErrShape},
		{toMatrix(matrixOf[int64](1, 1)), eager.ErrDType},
		{toMatrix(eager.Fail(cause)), cause},
	} {
		if !errors.Is(row.got, row.want) {
			t.Errorf("row %d: got %v, want %v", i, row.got, row.want)
		}
	}
}
