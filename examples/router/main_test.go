package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/recipe"
)

func TestATicketGoesToItsTeam(t *testing.T) {
	tickets, folder := filepath.Join(t.TempDir(), "tickets.csv"), filepath.Join(t.TempDir(), "router")
	rows := strings.Repeat("Where is my order?,shipping\nI was charged twice.,billing\n", 40)
	expect.Must(0, os.WriteFile(tickets, []byte("text,team\n"+rows), 0o600))
	cfg := settings("../../pretrained/testdata/zoo/bert-embedder", tickets, folder)
	cfg.Rate = new(0.01) // this model's weights are random
	expect.Must(recipe.Train(t.Context(), cfg))
	handler := expect.Must(open(t.Context(), folder))
	defer handler.Close()
	for text, team := range map[string]string{"Where is my order?": "shipping\n", "I was charged twice.": "billing\n"} {
		answer := httptest.NewRecorder()
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(text))
		handler.ServeHTTP(answer, request)
		if answer.Body.String() != team {
			t.Errorf("%q goes to %q", text, answer.Body)
		}
	}
}
