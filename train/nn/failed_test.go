package nn_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

func TestLayersAndLossesPassOnAnEarlierError(t *testing.T) {
	cause := errors.New("an earlier op failed")
	init, p := nn.NewInitializer(1), nn.Training(eager.NewContext(), nn.NewRandomState(1))
	failed, rows, sequences := eager.Fail(cause), init.Normal(1, 2, 4), init.Normal(1, 2, 3, 4)
	window, conv, recurrent := [2]int{2, 2}, eager.ConvOptions{}, nn.RecurrentOptions{}
	lstm, attention := nn.NewLSTM(init, 4, 2, recurrent), nn.NewMultiheadAttention(init, 4, 2)
	grouped := nn.NewGroupedQueryAttention(init, 4, 2, 1)
	withLengths, _ := lstm.Run(p, sequences, failed, nn.State{})
	results := map[string]*eager.Tensor{
		"memory":       attention.Attend(p, sequences, failed, nil),
		"mask":         attention.Attend(p, sequences, sequences, failed),
		"grouped mask": grouped.Masked(p, sequences, failed), "lengths": withLengths, "noise": p.Normal(failed),
	}
	for _, layer := range []nn.Module{
		nn.NewLinear(init, 4, 2), nn.NewEmbedding(init, 4, 2), nn.NewEmbeddingBag(init, 4, 2, eager.ReduceSum),
		nn.NewConv1D(init, 4, 2, 2, nn.Conv1DOptions{}), nn.NewConv2D(init, 4, 2, window, conv),
		nn.NewConvTranspose2D(init, 4, 2, window, conv), nn.NewLayerNorm(init, 4), nn.NewRMSNorm(init, 4),
		nn.NewBatchNorm(init, 4), nn.NewGroupNorm(init, 2, 4), attention, grouped, lstm,
		nn.NewGRU(init, 4, 2, recurrent), nn.NewRNN(init, 4, 2, recurrent),
		nn.ReLU{}, nn.GELU{}, nn.SiLU{}, nn.Tanh{}, nn.Sigmoid{}, nn.Func((*eager.Context).Neg), nn.Flatten{},
		nn.FlattenNCHW{}, nn.Dropout{Rate: 0.5}, nn.Sequential{nn.ReLU{}}, nn.MaxPool2D{Window: window},
		nn.AvgPool2D{Window: window}, nn.AdaptiveAvgPool2D{Size: window}, nn.AdaptiveMaxPool2D{Size: window},
		nn.Upsample{Scale: 2}, nn.Rotary{},
	} {
		results[fmt.Sprintf("%T", layer)] = layer.Forward(p, failed)
	}
	for i, loss := range []nn.Loss{
		nn.BinaryCrossEntropy, nn.MeanSquaredError, nn.MeanAbsoluteError, nn.Huber(1), (*nn.Pass).WeightedMean,
		nn.CrossEntropy, nn.CrossEntropyWith(nn.CrossEntropyOptions{Smoothing: 0.1}),
	} {
		results[fmt.Sprint("output of loss ", i)] = loss(p, failed, rows)
		results[fmt.Sprint("target of loss ", i)] = loss(p, rows, failed)
	}
	for name, result := range results {
		if !errors.Is(result.Err(), cause) {
			t.Errorf("%s gives %v", name, result.Err())
		}
	}
}
