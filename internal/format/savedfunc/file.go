package savedfunc

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/format/safetensors"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

// Version is the version that [Write] writes, and the newest that [Read] reads.
const Version = 1

// The keys of the metadata.
const (
	versionKey  = "pdev.function.version"
	graphKey    = "pdev.function.graph"
	checksumKey = "pdev.function.sha256"
)

// ErrDamaged matches the error for a file that is not as it was written.
var ErrDamaged = errors.New("the saved function is damaged")

// Write writes a program. If it cannot be stored, nothing is written.
func Write(w io.Writer, p *Program) error {
	names := []string{p.Name}
	for _, v := range p.Variables {
		names = append(names, v.Name)
	}
	for _, node := range p.Nodes {
		names = append(names, node.Op)
	}
	for _, name := range names {
		if !utf8.ValidString(name) { // JSON would silently change it
			return fmt.Errorf("%w: the name %s is not UTF-8", array.ErrValue, message.Quote(name))
		}
	}
	graph, err := json.Marshal(p)
	if err != nil {
		return err
	}
	var tensors []safetensors.Tensor
	for name, a := range p.Tensors {
		tensors = append(tensors, safetensors.FromArray(name, a))
	}
	return safetensors.Write(w, tensors, map[string]string{
		versionKey: strconv.Itoa(Version), graphKey: string(graph), checksumKey: checksum(string(graph), tensors),
	})
}

// checksum covers the graph and, in the order of their names, the tensors.
func checksum(graph string, tensors []safetensors.Tensor) string {
	hash := sha256.New()
	number := func(n int) { hash.Write(binary.LittleEndian.AppendUint64(nil, uint64(n))) }
	field := func(data []byte) {
		number(len(data))
		hash.Write(data)
	}
	field([]byte(graph))
	byName := func(a, b safetensors.Tensor) int { return strings.Compare(a.Name, b.Name) }
	for _, t := range slices.SortedFunc(slices.Values(tensors), byName) {
		field([]byte(t.Name))
		field([]byte(t.DType))
		number(len(t.Shape))
		for _, n := range t.Shape {
			number(n)
		}
		field(t.Data)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// Read reads a program, to the end of r.
func Read(r io.Reader) (*Program, error) {
	file, err := open(r)
	if err != nil {
		return nil, err
	}
	text, ok := file.Metadata[versionKey]
	switch version, err := strconv.Atoi(text); {
	case !ok:
		return nil, errors.New("the file holds tensors, but no saved function")
	case err != nil || version < 1:
		return nil, fmt.Errorf("%w: %s is not a version", ErrDamaged, message.Quote(text))
	case version > Version:
		return nil, fmt.Errorf("the file has format version %d, and this pdev reads up to %d; use a newer one",
			version, Version)
	}
	tensors := make([]safetensors.Tensor, len(file.Tensors))
	for i, info := range file.Tensors {
		tensors[i], err = file.Read(info.Name)
		if err != nil {
			return nil, err
		}
	}
	if checksum(file.Metadata[graphKey], tensors) != file.Metadata[checksumKey] {
		return nil, fmt.Errorf("%w: its checksum does not match", ErrDamaged)
	}
	p, err := parse([]byte(file.Metadata[graphKey]), tensors)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return p, nil
}

// open takes a stream into memory, unless its start shows it to be something else.
func open(r io.Reader) (*safetensors.File, error) {
	const copies = 3 // the stream, its tensors, and their arrays
	stream, limit := bufio.NewReader(r), device.Memory()/copies
	start, err := stream.Peek(9)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if _, err := safetensors.Open(bytes.NewReader(start), int64(len(start))); errors.Is(err, safetensors.ErrFormat) {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(stream, limit))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) == limit {
		return nil, fmt.Errorf("%w: the file is over %d bytes, and loading takes %d times its size",
			array.ErrTooLarge, limit, copies)
	}
	file, err := safetensors.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return file, nil
}

func parse(graph []byte, tensors []safetensors.Tensor) (*Program, error) {
	p := &Program{Tensors: map[string]array.Array{}}
	if err := decodeStrictly(graph, p); err != nil {
		return nil, fmt.Errorf("its graph: %w", err)
	}
	for _, t := range tensors {
		a, err := t.Array()
		if err != nil {
			return nil, fmt.Errorf("tensor %s: %w", message.Quote(t.Name), err)
		}
		p.Tensors[t.Name] = a
	}
	return p, p.check()
}

// decodeStrictly refuses unknown fields, since ignoring one could change a result.
func decodeStrictly(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("something follows the JSON value")
	}
	return nil
}
