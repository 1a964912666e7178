// Router tunes a published model on tickets, and serves it: POST a ticket's text, and get its team.
//
//	go run ./examples/router hf:sentence-transformers/all-MiniLM-L6-v2 tickets.csv
//	curl localhost:8080 -d 'Where is my order?'
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/train/recipe"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("give a model, and a table with a column of text and one named team")
	}
	ctx := context.Background()
	if _, err := recipe.Train(ctx, settings(os.Args[1], os.Args[2], "router")); err != nil {
		log.Fatal(err)
	}
	handler, err := open(ctx, "router")
	if err != nil {
		log.Fatal(err)
	}
	server := http.Server{Addr: "localhost:8080", Handler: handler, ReadTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}

// settings are those of pdev train --model MODEL --data TICKETS --label team --out FOLDER.
func settings(model, tickets, folder string) recipe.Config {
	return recipe.Config{Model: model, Data: []string{tickets}, Label: "team", Out: folder}
}

// router answers any number of requests at once. Those that wait share a batch.
type router struct {
	*pretrained.Classifier
	teams []string
}

func open(ctx context.Context, folder string) (router, error) {
	model, err := pretrained.Open(ctx, folder, pretrained.Options{})
	if err != nil {
		return router{}, err
	}
	classifier, err := pretrained.NewClassifier(model, pretrained.ServeOptions{})
	return router{classifier, model.Labels}, err
}

func (r router) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	text, err := io.ReadAll(http.MaxBytesReader(w, request.Body, 1<<20))
	var scores []pretrained.Scores
	if err == nil {
		scores, err = r.Classify(request.Context(), string(text))
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	logits := scores[0].Logits
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintln(w, r.teams[slices.Index(logits, slices.Max(logits))])
}
