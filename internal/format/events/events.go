// Package events writes the files that TensorBoard reads.
//
// A file is a sequence of TFRecords: a length, its checksum, that many bytes, and their
// checksum. Each holds an Event of TensorFlow's event.proto, of which a few fields are used.
package events

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// The numbers of the fields, in event.proto and summary.proto.
const (
	eventWallTime    = 1
	eventStep        = 2
	eventFileVersion = 3
	eventSummary     = 5
	eventSessionLog  = 7

	summaryValue     = 1
	valueTag         = 1
	valueSimpleValue = 2

	sessionStatus = 1
	statusStart   = 1
)

// flushEvery keeps a watcher up to date, without a system call for each short step.
const flushEvery = time.Second

// Writer appends to one file of events.
type Writer struct {
	file    *os.File
	buffer  *bufio.Writer
	flushed time.Time
}

const filePrefix = "events.out.tfevents."

// Open starts a file for a run's points from the given step on, in a folder that it makes if need be.
//
// TensorBoard takes each folder for one run. The first run gets the folder itself, and later ones
// get run-2, run-3 and so on within it. A run is known by the path of its first file within the
// folder, which Open returns. Given that, it continues the run, and TensorBoard drops what the
// earlier files have from the step on. A run that is not there, such as "", starts anew.
func Open(folder, run string, firstStep int) (*Writer, string, error) {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, "", err
	}
	now := time.Now() // the files are read in the order of their names
	name := fmt.Sprintf("%s%010d.%09d.%d", filePrefix, now.Unix(), now.Nanosecond(), os.Getpid())
	_, err := os.Stat(filepath.Join(folder, run))
	if err != nil || !filepath.IsLocal(run) {
		run, err = startRun(folder, name)
	}
	if err != nil {
		return nil, "", err
	}
	file, err := os.OpenFile(filepath.Join(folder, path.Dir(run), name), os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return nil, "", err
	}
	w := &Writer{file: file, buffer: bufio.NewWriter(file)}
	w.write(now, 0, eventFileVersion, []byte("brain.Event:2"))
	status := protowire.AppendVarint(protowire.AppendTag(nil, sessionStatus, protowire.VarintType), statusStart)
	w.write(now, firstStep, eventSessionLog, status)
	if err := w.Flush(); err != nil {
		return nil, "", errors.Join(err, file.Close())
	}
	return w, run, nil
}

// startRun returns the path for a new run's first file. It claims a place before it looks whether
// that was free, so that two runs which start at once do not share one.
func startRun(folder, name string) (string, error) {
	if err := os.WriteFile(filepath.Join(folder, name), nil, 0o666); err != nil {
		return "", err
	}
	entries, err := os.ReadDir(folder)
	isOthers := func(e fs.DirEntry) bool { return e.Name() != name && strings.Contains(e.Name(), "tfevents") }
	if err != nil || !slices.ContainsFunc(entries, isOthers) {
		return name, err
	}
	if err := os.Remove(filepath.Join(folder, name)); err != nil {
		return "", err
	}
	for number := 2; ; number++ {
		own := fmt.Sprint("run-", number)
		if err := os.Mkdir(filepath.Join(folder, own), 0o777); !errors.Is(err, fs.ErrExist) {
			return path.Join(own, name), err
		}
	}
}

// Scalar records one point of a curve, as a float32.
func (w *Writer) Scalar(tag string, step int, value float64) error {
	var buffers [2][64]byte
	point := appendBytes(buffers[0][:0], valueTag, []byte(tag))
	point = protowire.AppendFixed32(protowire.AppendTag(point, valueSimpleValue, protowire.Fixed32Type),
		math.Float32bits(float32(value)))
	now := time.Now()
	w.write(now, step, eventSummary, appendBytes(buffers[1][:0], summaryValue, point))
	if now.Sub(w.flushed) < flushEvery {
		return nil
	}
	return w.Flush()
}

func appendBytes(b []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), value)
}

// write buffers an event with one field beside its time and step. Flush reports a failure.
func (w *Writer) write(at time.Time, step int, field protowire.Number, value []byte) {
	const headerSize = 8 + 4
	record := append(w.buffer.AvailableBuffer(), make([]byte, headerSize)...)
	record = protowire.AppendFixed64(protowire.AppendTag(record, eventWallTime, protowire.Fixed64Type),
		math.Float64bits(float64(at.UnixMicro())/1e6))
	record = protowire.AppendVarint(protowire.AppendTag(record, eventStep, protowire.VarintType), uint64(step))
	record = appendBytes(record, field, value)
	binary.LittleEndian.PutUint64(record, uint64(len(record)-headerSize))
	binary.LittleEndian.PutUint32(record[8:], checksum(record[:8]))
	_, _ = w.buffer.Write(binary.LittleEndian.AppendUint32(record, checksum(record[headerSize:])))
}

// checksum is TFRecord's masked CRC-32C.
func checksum(b []byte) uint32 {
	crc := crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli))
	return (crc>>15 | crc<<17) + 0xa282ead8
}

// Flush hands what is buffered to the operating system.
func (w *Writer) Flush() error {
	w.flushed = time.Now()
	return w.buffer.Flush()
}

// Close flushes and closes the file.
func (w *Writer) Close() error { return errors.Join(w.Flush(), w.file.Close()) }
