package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/data"
)

func start(t *testing.T) *httptest.Server {
	t.Helper()
	handler, err := newHandler()
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func ask(server *httptest.Server, body []byte) (answer response, err error) {
	reply, err := server.Client().Post(server.URL+"/predict", "application/json", bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("status %d", reply.StatusCode)
	}
	return answer, json.NewDecoder(reply.Body).Decode(&answer)
}

// heldOut returns a request for each digit that the model was not trained on.
func heldOut(t *testing.T) (bodies [][]byte, labels []int32) {
	t.Helper()
	digits, err := data.Digits()
	if err != nil {
		t.Fatal(err)
	}
	for row := range digits.Test.Len() {
		image, label := make([]float32, pixels), []int32{0}
		x, _ := eager.BufferOf(image, append([]int{1}, digits.Test.Fields()[0].Shape...)...) // Read checks both buffers
		y, _ := eager.BufferOf(label)
		if err := digits.Test.Read([]int{row}, []eager.Buffer{x, y}); err != nil {
			t.Fatal(err)
		}
		for i, standardised := range image {
			image[i] = float32(int(6*standardised + 5.5))
		}
		body, err := json.Marshal(request{image})
		if err != nil {
			t.Fatal(err)
		}
		bodies, labels = append(bodies, body), append(labels, label[0])
	}
	return bodies, labels
}

func TestConcurrentRequestsGetTheirOwnAnswers(t *testing.T) {
	server := start(t)
	bodies, labels := heldOut(t)
	answers := make([]response, len(bodies))
	var clients errgroup.Group
	clients.SetLimit(16)
	for i, body := range bodies {
		clients.Go(func() (err error) {
			answers[i], err = ask(server, body)
			return err
		})
	}
	if err := clients.Wait(); err != nil {
		t.Fatal(err)
	}
	right := 0
	for i, body := range bodies {
		if alone, err := ask(server, body); err != nil || alone != answers[i] {
			t.Errorf("row %d: %v among other requests, and %v, %v alone", i, answers[i], alone, err)
		}
		if answers[i].Digit == int(labels[i]) {
			right++
		}
	}
	if 100*right < 95*len(labels) {
		t.Errorf("%d of %d digits are right; want 95%%", right, len(labels))
	}
}

func TestTheDocumentedRequest(t *testing.T) {
	body, err := os.ReadFile("testdata/seven.json")
	if err != nil {
		t.Fatal(err)
	}
	if answer, err := ask(start(t), body); err != nil || answer.Digit != 7 || answer.Probability < 0.5 || answer.Probability > 1 {
		t.Errorf("got %v, %v; want a likely 7", answer, err)
	}
}

func TestBadRequests(t *testing.T) {
	server := start(t)
	for _, body := range []string{"", "seven", "{}", `{"pixels": [1, 2]}`, `{"pixels": [` + strings.Repeat("0,", pixels-1) + `255]}`} {
		if _, err := ask(server, []byte(body)); err == nil || err.Error() != "status 400" {
			t.Errorf("%q: got %v, want status 400", body, err)
		}
	}
}
