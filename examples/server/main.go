// Server is one binary that holds a model which pdev train wrote, and predicts rows of
// its table over HTTP, for any number of clients at once. The table here is invented.
//
//	go run ./examples/server &
//	curl localhost:8080/predict \
//		-d '[{"farm": "East", "weight": 1540, "width": 8, "colour": "yellow", "picked": "2024-04-12"}]'
//
//go:generate go run ../../cmd/pdev train --data fruit.csv --model tabular --hidden 16 --out model.safetensors
package main

import (
	"embed"
	"encoding/json"
	"log"
	"net/http"
	"time"

	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
)

//go:embed model.safetensors
var files embed.FS

func main() {
	model, err := models.OpenFS(files, "model.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("POST /predict", predict(model))
	server := http.Server{Addr: "localhost:8080", ReadTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}

// predict answers a JSON array of rows with an array of their predictions.
func predict(model *models.Predictor) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var rows []data.Row
		var results []models.Prediction
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&rows)
		if err == nil {
			results, err = model.Predict(r.Context(), rows...)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(results) // it fails only if the client has left
	}
}
