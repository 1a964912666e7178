package hub_test

import (
	"context"
	"fmt"
	"io/fs"
	"log"
	"os"

	"github.com/pdev/pdev/pretrained/hub"
)

func Example() {
	// A program would call hub.FromEnv. This one has a hub and a cache of its own.
	server := newServer()
	defer server.close()
	cache, err := os.MkdirTemp("", "cache")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(cache)
	client := &hub.Client{Endpoint: server.hub.URL, Cache: cache}

	ctx := context.Background()
	model, err := client.Open(ctx, hub.Name{Repo: "owner/model"})
	if err != nil {
		log.Fatal(err)
	}
	config, err := fs.ReadFile(model.FS(ctx), "config.json")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Name())
	fmt.Println(string(config))
	// Output:
	// hf:owner/model@1111111111111111111111111111111111111111
	// {"v": 1}
}

func ExampleParse() {
	name, err := hub.Parse("hf:openai-community/gpt2@refs/pr/1")
	fmt.Println(name.Repo, name.Revision, err)
	// Output: openai-community/gpt2 refs/pr/1 <nil>
}
