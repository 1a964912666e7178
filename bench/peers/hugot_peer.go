//go:build ignore

// Times hugot's pure Go back end, which is GoMLX's, on the texts of hub_peer.py. It is built outside pdev's module.
//
// Usage: hugot_peer FOLDER     FOLDER has the model, and the jobs.json of hub_peer.py's job "texts"
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/knights-analytics/hugot"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	var jobs map[string][][]string
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(os.Args[1], "jobs.json"))), &jobs); err != nil {
		log.Fatal(err)
	}
	config := hugot.FeatureExtractionConfig{ModelPath: os.Args[1], Name: "minilm"}
	pipeline := must(hugot.NewPipeline(must(hugot.NewGoSession()), config))
	must(pipeline.RunPipeline(jobs["query"][0]))
	for _, job := range []string{"embed", "query"} {
		start, texts := time.Now(), 0
		for i := 4; i < len(jobs[job]); i += 8 { // All of the batches take over four minutes.
			texts += len(must(pipeline.RunPipeline(jobs[job][i])).Embeddings)
		}
		fmt.Printf(`{"name": "%s/minilm", "peer": "hugot", "value": %.1f, "unit": "samples/s"}`+"\n",
			job, float64(texts)/time.Since(start).Seconds())
	}
}
