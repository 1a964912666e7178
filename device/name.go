package device

import (
	"fmt"
	"strconv"
	"strings"
)

// Name identifies a device: core Index of process Task.
type Name struct {
	Job     string // "localhost" for one process, "worker" in a cluster; empty if not stated
	Replica int
	Task    int
	Index   int
}

// String returns the name in TensorFlow's form, such as
// /job:worker/replica:0/task:1/device:CPU:3. An empty Job is written as localhost.
func (n Name) String() string {
	job := n.Job
	if job == "" {
		job = "localhost"
	}
	return fmt.Sprintf("/job:%s/replica:%d/task:%d/device:CPU:%d", job, n.Replica, n.Task, n.Index)
}

// ParseName reads a full name or a short one, such as CPU:1, /cpu:1, /task:1 or
// /task:1/device:CPU:0. A part that is left out keeps its zero value.
func ParseName(s string) (Name, error) {
	var n Name
	seen := map[string]bool{}
	for part := range strings.SplitSeq(strings.TrimPrefix(s, "/"), "/") {
		key, err := n.set(part)
		if err == nil && seen[key] {
			err = fmt.Errorf("it gives the %s twice", key)
		}
		if err != nil {
			return Name{}, fmt.Errorf("device: bad name %q: %w", s, err)
		}
		seen[key] = true
	}
	return n, nil
}

// set stores one part of a name, and returns which part it was.
func (n *Name) set(part string) (key string, err error) {
	key, value, _ := strings.Cut(part, ":")
	if strings.EqualFold(key, "cpu") {
		key, value = "device", part
	}
	switch key {
	case "job":
		n.Job = value
		if !isJobName(value) {
			err = fmt.Errorf("job %q is not a letter followed by letters, digits or underscores", value)
		}
	case "replica":
		n.Replica, err = parseIndex(key, value)
	case "task":
		n.Task, err = parseIndex(key, value)
	case "device":
		kind, index, _ := strings.Cut(value, ":")
		if !strings.EqualFold(kind, "cpu") {
			return key, fmt.Errorf("the only type of device is CPU, not %q", kind)
		}
		n.Index, err = parseIndex(key, index)
	default:
		err = fmt.Errorf("%q is none of job:NAME, replica:N, task:N, device:CPU:N and CPU:N", part)
	}
	return key, err
}

func parseIndex(key, value string) (int, error) {
	i, err := strconv.ParseUint(value, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%s %q is not a number from 0 to %d", key, value, 1<<31-1)
	}
	return int(i), nil
}

func isJobName(s string) bool {
	for i, c := range s {
		letter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		if !letter && (i == 0 || c != '_' && (c < '0' || c > '9')) {
			return false
		}
	}
	return s != ""
}
