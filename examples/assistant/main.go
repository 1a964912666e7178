// Assistant tunes adapters for a published decoder on chats, and then answers each line that you type.
//
//	go run ./examples/assistant hf:HuggingFaceTB/SmolLM2-135M-Instruct chats.jsonl
package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/train/recipe"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal(`give a model, and JSON Lines of "messages"`)
	}
	ctx := context.Background()
	if _, err := recipe.Train(ctx, settings(os.Args[1], os.Args[2], "adapter")); err != nil {
		log.Fatal(err)
	}
	if err := talk(ctx, "adapter", os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// settings are those of pdev train --model MODEL --data CHATS --lora 8 --out FOLDER.
func settings(model, chats, folder string) recipe.Config {
	return recipe.Config{Model: model, Data: []string{chats}, LoRA: 8, Out: folder}
}

func talk(ctx context.Context, folder string, in io.Reader, out io.Writer) error {
	model, err := pretrained.Open(ctx, folder, pretrained.Options{}) // the adapters, on the model that they name
	if err != nil {
		return err
	}
	generator, err := pretrained.NewGenerator(model, pretrained.ServeOptions{})
	if err != nil {
		return err
	}
	defer generator.Close()
	chat, lines := generator.NewConversation(), bufio.NewScanner(in)
	for lines.Scan() {
		for piece, err := range chat.Say(ctx, lines.Text(), pretrained.Sampling{MaxTokens: 200}).Text() {
			if err != nil {
				return err
			}
			fmt.Fprint(out, piece)
		}
		fmt.Fprintln(out)
	}
	return lines.Err()
}
