package device

import (
	"cmp"
	"strings"
	"testing"
)

var goodNames = map[string]Name{
	"/job:worker/replica:2/task:1/device:CPU:3": {"worker", 2, 1, 3},
	"CPU:1":                {Index: 1},
	"/cpu:12":              {Index: 12},
	"/task:1/device:CPU:0": {Task: 1},
	"/job:ps_2/task:4":     {Job: "ps_2", Task: 4},
}

var badNames = map[string]string{
	"": "none of", "/": "none of", "/task:1/": "none of", "GPU:0": "none of",
	"/device:GPU:0": "only type", "CPU": "not a number", "CPU:-1": "not a number", "CPU:+1": "not a number",
	"CPU:*": "not a number", "CPU:1:2": "not a number", "/task:99999999999": "not a number",
	"/job:": "letter", "/job:2nd": "letter", "/job:a b": "letter",
	"/task:0/task:1": "twice", "/CPU:0/device:CPU:1": "twice",
}

func TestParseName(t *testing.T) {
	for text, want := range goodNames {
		if got, err := ParseName(text); err != nil || got != want {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	for text, want := range badNames {
		if _, err := ParseName(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParseName(f *testing.F) {
	for text := range goodNames {
		f.Add(text)
	}
	for text := range badNames {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name, err := ParseName(text)
		if err != nil {
			return
		}
		again, err := ParseName(name.String())
		name.Job = cmp.Or(name.Job, "localhost")
		if err != nil || again != name || min(name.Replica, name.Task, name.Index) < 0 {
			t.Errorf("%q is %+v, which reads back as %+v, %v", text, name, again, err)
		}
	})
}
