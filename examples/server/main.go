// Server is one binary that holds a trained model and classifies 8x8 digits over HTTP,
// for any number of clients at once.
//
//	go run ./examples/server &
//	curl -d @examples/server/testdata/seven.json localhost:8080/predict
package main

import (
	"embed"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"slices"
	"time"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/nn"
)

// The model was trained on the UCI digits of E. Alpaydin and C. Kaynak, CC BY 4.0.
//
//go:generate go run ../../cmd/pdev train --hidden 32 --epochs 40 --batch 32 --lr 0.003 --out digits.safetensors
//go:embed digits.safetensors
var files embed.FS

const pixels = 8 * 8

type request struct {
	Pixels []float32 `json:"pixels"` // row by row, from 0 to 16
}

type response struct {
	Digit       int     `json:"digit"`
	Probability float32 `json:"probability"`
}

func main() {
	address := flag.String("listen", "localhost:8080", "the address to serve on")
	flag.Parse()
	handler, err := newHandler()
	if err != nil {
		log.Fatal(err)
	}
	server := http.Server{Addr: *address, Handler: handler, ReadTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}

// load returns the model as a function from pixels to probabilities.
func load() (*eager.Function, error) {
	init := nn.NewInitializer(0)
	model := nn.Sequential{nn.NewLinear(init, pixels, 32), nn.ReLU{}, nn.NewLinear(init, 32, 10)}
	file, err := checkpoint.OpenFS(files, "digits.safetensors")
	if err != nil {
		return nil, err
	}
	classify := eager.NewFunction("classify", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		x := c.Scale(c.AddScalar(in[0], -5), 1.0/6) // as data.Digits did in training
		return []*eager.Tensor{c.Softmax(model.Forward(nn.Evaluation(c), x), -1)}, nil
	})
	return classify, file.LoadModel(model)
}

func newHandler() (http.Handler, error) {
	classify, err := load()
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /predict", func(w http.ResponseWriter, r *http.Request) {
		var in request
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<16)).Decode(&in)
		if err != nil || len(in.Pixels) != pixels || slices.Min(in.Pixels) < 0 || slices.Max(in.Pixels) > 16 {
			http.Error(w, fmt.Sprintf(`send {"pixels": [...]} with %d numbers from 0 to 16`, pixels), http.StatusBadRequest)
			return
		}
		// Requests share the function and its weights. Each has a context of its own.
		c := eager.NewContext(eager.WithCancel(r.Context()))
		out, err := c.Call(classify, eager.FromSlice(in.Pixels, 1, pixels))
		var probabilities []float32
		if err == nil {
			probabilities, err = eager.ToSlice[float32](out[0])
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		best := slices.Max(probabilities)
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(response{slices.Index(probabilities, best), best}) // it fails only if the client has left
	})
	return mux, nil
}
