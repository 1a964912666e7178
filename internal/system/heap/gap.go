package heap

import (
	"reflect"
	"runtime"
	"runtime/debug"
)

// Step is what Go's heap grows by at the least.
const Step = 4 << 20

// pieceBytes is small, so that little of the free memory lies in gaps that hold no piece.
const pieceBytes = 128 << 10

// OpenGap reports whether a block of so many bytes can be allocated without the heap growing
// beyond ceiling.
//
// If no gap holds a block, Go maps all of its size anew, and ends the process if it may not.
// It does not tell where its gaps are, so this fills them with pieces until enough of those
// lie side by side. Growing by pieces also makes use of a gap at the heap's end.
func OpenGap(bytes, ceiling int64) bool {
	runtime.GC()
	// This frees the pieces. After a mere collection the runtime would return their pages to the
	// system in the background, and cut the gap in two while it holds some.
	defer debug.FreeOSMemory()
	return fill(bytes+min(bytes, Step), ceiling) // with a margin for small objects that get there first
}

// fill allocates pieces until so many bytes of them lie side by side. They are garbage once it returns.
func fill(bytes, ceiling int64) bool {
	// The loop allocates nothing else, which would come to lie between the pieces.
	meter := newMeter()
	before := meter.read().Mapped
	pieces := make([]*[pieceBytes]byte, 0, (max(ceiling, before)+Step)/pieceBytes)
	defer func() { runtime.KeepAlive(pieces) }()
	for run, end := int64(0), uintptr(0); run < bytes; run += pieceBytes {
		// Some of what counts as free holds no piece: narrow gaps, and up to a Step that the runtime
		// skips to start its heap at a random address. Allow for more each time that proves too little.
		now := meter.read()
		unusable := 2*Step + max(now.Mapped-ceiling, 0)
		if now.Mapped > max(ceiling, before) || now.Mapped+Step > ceiling && now.Free < unusable {
			return false
		}
		pieces = append(pieces, new([pieceBytes]byte))
		start := reflect.ValueOf(pieces[len(pieces)-1]).Pointer()
		if start != end {
			run = 0
		}
		end = start + pieceBytes
	}
	return true
}
