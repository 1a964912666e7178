package checkpoint

import (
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

	"github.com/pdev/pdev/internal/format/safetensors"
	"github.com/pdev/pdev/internal/message"
)

// The reasons for which a file is refused, for [errors.Is].
var (
	// ErrDamaged is a file that is not safetensors, is cut short, or fails its checksum.
	ErrDamaged error = message.Kind("the file is damaged, or is not a model or checkpoint")
	// ErrNewer is a file of a later version of the format.
	ErrNewer error = message.Kind("the file is of a newer format")
	// ErrMismatch is a file of another model, or a checkpoint of another run.
	ErrMismatch error = message.Kind("the file does not match")
)

// Kind says what a file holds.
type Kind string

// The kinds of file.
const (
	KindModel      Kind = "model"
	KindCheckpoint Kind = "checkpoint"
	KindWeights    Kind = "weights" // written by another program, such as PyTorch
)

// Summary describes a file. Its names and metadata are text from outside, so escape
// them for a terminal.
type Summary struct {
	Kind    Kind `json:"kind"`
	Version int  `json:"version,omitempty"` // of the format; 0 for KindWeights
	About
	Progress json.RawMessage   `json:"progress,omitempty"`
	Metadata map[string]string `json:"metadata"` // as stored, the above included
	Tensors  []TensorInfo      `json:"tensors"`  // by name
	// Omitted has a digest, by name, of each of the model's tensors that a checkpoint leaves out.
	Omitted map[string]string `json:"omitted,omitempty"`
	// Alphas has the alpha of each LoRA adapter, by its name in [nn.Adapters].
	Alphas map[string]float64 `json:"lora_alpha,omitempty"`
}

// TensorInfo describes one tensor of a file.
type TensorInfo struct {
	Name  string `json:"name"`
	DType string `json:"dtype"` // as the file spells it, such as F32
	Shape []int  `json:"shape"`
	Bytes int64  `json:"bytes"`
	// State is set for a checkpoint's tensors that are not the model's.
	State bool `json:"state,omitempty"`
}

// summarize checks a file, with its checksum if it has one, in little memory.
func summarize(r io.ReaderAt, size int64) (*File, error) {
	content, err := openContent(r, size)
	if err != nil {
		return nil, err
	}
	f := &File{
		Summary:  Summary{Kind: KindWeights, Metadata: content.Metadata, Tensors: []TensorInfo{}},
		contents: map[string]*safetensors.File{},
	}
	s := &f.Summary
	if err := s.readKind(); err != nil {
		return nil, err
	}
	if checksum, ok := s.Metadata[checksumKey]; ok || s.Kind == KindCheckpoint {
		if err := verify(r, size, checksum); err != nil {
			return nil, err
		}
	}
	if err := s.readJSON(); err != nil {
		return nil, fmt.Errorf("%w: %s", ErrDamaged, message.Printable(err.Error()))
	}
	for _, t := range content.Tensors {
		state := s.Kind == KindCheckpoint && strings.HasPrefix(t.Name, statePrefix)
		s.Tensors = append(s.Tensors, TensorInfo{t.Name, string(t.DType), append([]int{}, t.Shape...), t.Size, state})
		f.contents[t.Name] = content
	}
	sortByName(s.Tensors)
	return f, nil
}

func sortByName(tensors []TensorInfo) {
	slices.SortFunc(tensors, func(a, b TensorInfo) int { return strings.Compare(a.Name, b.Name) })
}

// foreignFile is [ErrDamaged] in other words, for a file whose format is known.
type foreignFile struct{ error }

func (foreignFile) Is(target error) bool { return target == ErrDamaged }

func (f foreignFile) Unwrap() error { return f.error }

func openContent(r io.ReaderAt, size int64) (*safetensors.File, error) {
	content, err := safetensors.Open(r, size)
	if errors.As(err, new(safetensors.OtherFormat)) {
		return nil, foreignFile{err}
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return content, nil
}

func (s *Summary) readKind() (err error) {
	version, ours := s.Metadata[versionKey]
	if !ours {
		return nil
	}
	s.Kind = Kind(s.Metadata[kindKey])
	s.Version, err = strconv.Atoi(version)
	switch {
	case err != nil || s.Version < 1:
		return fmt.Errorf("%w: its version is %s", ErrDamaged, message.Quote(version))
	case s.Version > formatVersion:
		return fmt.Errorf("%w: it has version %d, and this pdev reads up to %d; upgrade pdev",
			ErrNewer, s.Version, formatVersion)
	case s.Kind != KindModel && s.Kind != KindCheckpoint:
		return fmt.Errorf("%w: its kind is %s", ErrDamaged, message.Quote(string(s.Kind)))
	}
	return nil
}

func (s *Summary) readJSON() error {
	for key, into := range map[string]any{
		modelKey: &s.Description, encodingKey: &s.Encoding, progressKey: &s.Progress,
		omittedKey: &s.Omitted, alphaKey: &s.Alphas,
	} {
		if text, ok := s.Metadata[key]; ok {
			if err := json.Unmarshal([]byte(text), into); err != nil {
				return fmt.Errorf("%s: %w", key, err)
			}
		}
	}
	return nil
}

// verify hashes the whole file, with zeros in place of the checksum's digits.
func verify(r io.ReaderAt, size int64, checksum string) error {
	file := io.NewSectionReader(r, 0, size)
	var length uint64
	if err := binary.Read(file, binary.LittleEndian, &length); err != nil {
		return err
	}
	header := make([]byte, min(length, safetensors.MaxHeader))
	if _, err := io.ReadFull(file, header); err != nil {
		return err
	}
	field := func(digits string) []byte { return fmt.Appendf(nil, `"%s":"%s"`, checksumKey, digits) }
	hash := sha256.New()
	hash.Write(binary.LittleEndian.AppendUint64(nil, length))
	hash.Write(bytes.Replace(header, field(checksum), field(blankChecksum()), 1))
	if _, err := io.Copy(hash, file); err != nil {
		return err
	}
	if hex.EncodeToString(hash.Sum(nil)) != checksum {
		return fmt.Errorf("%w: its checksum does not match its content", ErrDamaged)
	}
	return nil
}
