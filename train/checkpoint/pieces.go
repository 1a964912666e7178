package checkpoint

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/iface"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

// OpenLazily is [Open] for a file of any size. It checks the file, and reads each tensor only when that is
// loaded, so the file stays open until [File.Close]. A store that gives no regular file is held in memory.
func OpenLazily(store Store) (*File, error) {
	if iface.IsNil(store) {
		return nil, errNoStore
	}
	s := storeSource(store)
	if s.beside != nil {
		return open(s)
	}
	r, err := s.open()
	if err != nil {
		return nil, err
	}
	file, size, ok := regular(r)
	if !ok {
		s.open = func() (io.ReadCloser, error) { return r, nil }
		return readSource(s, sizeLimit(), summarize)
	}
	f, err := summarize(file, size)
	if err != nil {
		_ = r.Close() // it was only read
		return nil, named(s.name, err)
	}
	f.name, f.closer = s.name, r
	return f, nil
}

// Close closes what [OpenLazily] has left open.
func (f *File) Close() {
	if f.closer != nil {
		_ = f.closer.Close() // it was only read
	}
}

// Elements makes all the checks of [File.Restore], and changes nothing. For each variable that Restore would
// set, it returns the input for [eager.Variable.ReadElements], with which no tensor is ever held twice.
func (f *File) Elements(model any, state map[string]*eager.Variable) (map[*eager.Variable]io.Reader, error) {
	variables, sources, err := f.match(model, state, true)
	if err != nil {
		return nil, err
	}
	readers, loaded := map[*eager.Variable]io.Reader{}, map[*eager.Variable]string{}
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		v := variables[name]
		first, err := f.fits(v, sources[name], loaded)
		if first {
			readers[v], err = f.reader(sources[name], v.DType())
		}
		if err != nil {
			return nil, named(f.name, aboutTensor(sources[name], err))
		}
	}
	return readers, nil
}

// reader returns a tensor's elements in a dtype. It is the file's own bytes if they need no conversion.
func (f *File) reader(name string, dtype eager.DType) (io.Reader, error) {
	content := f.contents[name]
	littleEndian := binary.NativeEndian.Uint16([]byte{1, 0}) == 1
	if info, _ := content.Lookup(name); info.DType.Array() == dtype && dtype != eager.Bool && littleEndian {
		return content.Section(info), nil
	}
	t, err := content.Read(name)
	if err != nil {
		return nil, err
	}
	converted, err := elements.Shared(decode(t, dtype))
	return bytes.NewReader(array.Bytes(converted)), err
}

// fits checks that v can be set from a tensor, and reports whether that is still to be done. loaded
// has the name that each variable is set from.
func (f *File) fits(v *eager.Variable, name string, loaded map[*eager.Variable]string) (first bool, err error) {
	content := f.contents[name]
	if content == nil {
		return false, errNotInFile
	}
	info, _ := content.Lookup(name)
	if !slices.Equal(info.Shape, v.Shape()) {
		return false, fmt.Errorf("it is %v, and the model's is %v", info.Shape, v.Shape())
	}
	twin, tied := loaded[v]
	if !tied {
		loaded[v] = name
		return true, nil
	}
	other, _ := f.contents[twin].Lookup(twin)
	same, err := sameBytes(content.Section(info), f.contents[twin].Section(other))
	if err == nil && !same {
		err = fmt.Errorf("it differs from %s, to which the model ties it", message.Quote(twin))
	}
	return false, err
}

func sameBytes(a, b *io.SectionReader) (bool, error) {
	const bufferBytes = 256 << 10
	left, right := make([]byte, min(a.Size(), bufferBytes)), make([]byte, min(a.Size(), bufferBytes))
	same := a.Size() == b.Size()
	for rest := a.Size(); same && rest > 0; rest -= bufferBytes {
		n := min(rest, bufferBytes)
		if _, err := io.ReadFull(a, left[:n]); err != nil {
			return false, err
		}
		if _, err := io.ReadFull(b, right[:n]); err != nil {
			return false, err
		}
		same = bytes.Equal(left[:n], right[:n])
	}
	return same, nil
}
