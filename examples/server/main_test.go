package main

import (
	"encoding/csv"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
)

// start returns a function that posts a body to a new server, and gives the status and the reply.
func start(t *testing.T) func(body string) (int, string) {
	server := httptest.NewServer(predict(expect.Must(models.OpenFS(files, "model.safetensors"))))
	t.Cleanup(server.Close)
	return func(body string) (int, string) {
		reply := expect.Must(server.Client().Post(server.URL, "application/json", strings.NewReader(body)))
		defer reply.Body.Close()
		return reply.StatusCode, string(expect.Must(io.ReadAll(reply.Body)))
	}
}

func TestConcurrentRequestsGetTheirOwnAnswers(t *testing.T) {
	ask := start(t)
	table := expect.Must(csv.NewReader(strings.NewReader(string(expect.Must(os.ReadFile("fruit.csv"))))).ReadAll())
	var clients sync.WaitGroup
	var right atomic.Int32
	for _, cells := range table[1:] {
		row := data.Row{}
		for j, name := range table[0][:5] {
			row[name] = cells[j]
		}
		clients.Go(func() {
			if _, reply := ask(string(expect.Must(json.Marshal([]data.Row{row})))); strings.HasPrefix(reply,
				`[{"prediction":"`+cells[5]+`"`) {
				right.Add(1)
			}
		})
	}
	if clients.Wait(); right.Load() < 54 {
		t.Errorf("%d of 60 rows are right", right.Load())
	}
}

func TestRequests(t *testing.T) {
	const lemon = `{"farm": "East", "weight": 1540, "width": 8, "colour": "yellow", "picked": "2024-04-12"}`
	ask := start(t)
	if status, reply := ask("[" + lemon + "," + strings.Replace(lemon, "1540", "null", 1) +
		"]"); status != http.StatusOK || strings.Count(reply, `"lemon"`) != 2 {
		t.Errorf("got %d, %s", status, reply)
	}
	for body, want := range map[string]string{
		"": "EOF", lemon: "cannot unmarshal", "[{}]": `column "farm"`,
		"[" + strings.Replace(lemon, "1540", `"heavy"`, 1) + "]": `"heavy" is not a number`,
	} {
		if status, reply := ask(body); status != http.StatusBadRequest || !strings.Contains(reply, want) {
			t.Errorf("%s: got %d, %s", body, status, reply)
		}
	}
}

func TestTheTutorialShowsThisProgram(t *testing.T) {
	_, program, _ := strings.Cut(string(expect.Must(os.ReadFile("main.go"))), "package main")
	if !strings.Contains(string(expect.Must(os.ReadFile("../../docs/tutorial.md"))), program) {
		t.Error("docs/tutorial.md has another server")
	}
}
