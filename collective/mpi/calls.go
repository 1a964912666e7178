package mpi

import (
	"bytes"
	"fmt"
	"runtime"
	"unsafe"
)

// This file is where Go memory is handed to C. An address only ever comes from
// the function address, which pins the memory first, so the collector neither
// moves nor frees it. The pin lasts until the call returns or, for a nonblocking
// call, until its request is complete. The memory holds no Go pointers.

func address[T byte | uintptr](pins *runtime.Pinner, s []T) uintptr {
	if len(s) == 0 {
		return 0
	}
	pins.Pin(&s[0])
	return uintptr(unsafe.Pointer(&s[0]))
}

// cInt returns an int argument. It extends the sign, as some calling conventions demand.
func cInt(i int32) uintptr { return uintptr(i) }

// frame holds the arguments and results of one call at a time, so that polling allocates nothing.
type frame struct {
	args [8]uintptr
	// results holds two handles or ints. An int fills the low half, as all
	// supported processors are little-endian.
	results       []uintptr
	first, second uintptr // the addresses of the results
	pins          *runtime.Pinner
}

func newFrame() *frame {
	f := &frame{results: make([]uintptr, 2), pins: new(runtime.Pinner)}
	f.first, f.second = address(f.pins, f.results), address(f.pins, f.results[1:])
	runtime.AddCleanup(f, (*runtime.Pinner).Unpin, f.pins)
	return f
}

// call calls a C function that returns an int.
func (f *frame) call(fn function, args ...uintptr) int32 {
	code := int32(ccall(fn.address, f.args[:copy(f.args[:], args)]))
	runtime.KeepAlive(f)
	return code
}

func (lib *library) call(fn function, args ...uintptr) error {
	if code := lib.frame.call(fn, args...); code != 0 {
		return fmt.Errorf("%s failed: %s", fn.name, lib.text(lib.fn.errorString, cInt(code)))
	}
	return nil
}

// query calls a function whose last parameter receives a handle or an int.
func (lib *library) query(fn function, args ...uintptr) (uintptr, error) {
	var all [8]uintptr
	n := copy(all[:], args)
	all[n], lib.frame.results[0] = lib.frame.first, 0
	err := lib.call(fn, all[:n+1]...)
	return lib.frame.results[0], err
}

// text calls a function whose last parameters receive a string and its length.
func (lib *library) text(fn function, args ...uintptr) string {
	var pins runtime.Pinner
	defer pins.Unpin()
	buffer := make([]byte, 8192+1) // MPICH's MPI_MAX_LIBRARY_VERSION_STRING, the longest of all
	lib.frame.call(fn, append(args, address(&pins, buffer), lib.frame.second)...)
	text, _, _ := bytes.Cut(buffer, []byte{0})
	return string(text)
}

// maxMessage keeps a count within MPI's 32 bits.
const maxMessage = 1 << 30

// batch is a set of nonblocking calls, with their buffers pinned until all are complete.
type batch struct {
	lib      *library
	requests []uintptr
	complete int // how many of the requests are complete
	pins     runtime.Pinner
	err      error
}

func (b *batch) start(fn function, args ...uintptr) {
	if b.err == nil {
		var request uintptr
		request, b.err = b.lib.query(fn, args...)
		b.requests = append(b.requests, request)
	}
}

// pieces starts fn(buffer, count, MPI_BYTE, rest...) for each piece of data. They match up in order.
func (b *batch) pieces(fn function, data []byte, rest ...uintptr) {
	for len(data) > 0 {
		n := min(len(data), maxMessage)
		args := [8]uintptr{address(&b.pins, data), uintptr(n), b.lib.byteType}
		b.start(fn, args[:3+copy(args[3:], rest)]...)
		data = data[n:]
	}
}

const tag = 0

func (b *batch) send(data []byte, to int, comm uintptr) {
	b.pieces(b.lib.fn.isend, data, uintptr(to), tag, comm)
}

func (b *batch) receive(data []byte, from, comm uintptr) {
	b.pieces(b.lib.fn.irecv, data, from, tag, comm)
}

func (b *batch) broadcast(data []byte, root int, comm uintptr) {
	b.pieces(b.lib.fn.ibcast, data, uintptr(root), comm)
}

// allGather is for small messages only.
func (b *batch) allGather(all, mine []byte, comm uintptr) {
	count, byteType := uintptr(len(mine)), b.lib.byteType
	b.start(b.lib.fn.iallgather, address(&b.pins, mine), count, byteType, address(&b.pins, all), count, byteType, comm)
}

// poll lets MPI make progress, and reports whether the batch is complete, and so empty again.
func (b *batch) poll() (bool, error) {
	f := b.lib.frame
	for ; b.err == nil && b.complete < len(b.requests); b.complete++ {
		f.results[0], f.results[1] = b.requests[b.complete], 0
		b.err = b.lib.call(b.lib.fn.test, f.first, f.second, b.lib.statusIgnore)
		if f.results[1] == 0 {
			return false, b.err
		}
	}
	if b.err != nil {
		return false, b.err
	}
	b.requests, b.complete = b.requests[:0], 0
	b.pins.Unpin()
	return true, nil
}
