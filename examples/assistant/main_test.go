package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/recipe"
)

func TestTheAssistantAnswersAsItsChatsDo(t *testing.T) {
	chats, folder := filepath.Join(t.TempDir(), "chats.jsonl"), filepath.Join(t.TempDir(), "adapter")
	chat := `{"messages": [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Aye"}]}` + "\n"
	expect.Must(0, os.WriteFile(chats, []byte(strings.Repeat(chat, 2)), 0o600))
	cfg := settings("../../pretrained/testdata/zoo/llama", chats, folder)
	cfg.Rate, cfg.Steps = new(0.02), 200 // this model's weights are random
	expect.Must(recipe.Train(t.Context(), cfg))
	var answer strings.Builder
	expect.Must(0, talk(t.Context(), folder, strings.NewReader("Hello\n"), &answer))
	if answer.String() != "Aye\n" {
		t.Errorf("it answers %q", &answer)
	}
}
