package images

import "github.com/pdev/pdev/internal/format/source"

// Set is image files as rows. It keeps the pixels of the first rows, as many as fit, and
// decodes the others each time that they are read.
type Set struct {
	Files   []string
	Classes []int32 // nil if they are to be predicted

	reader *Reader
	kept   int
	// One of these has the pixels: the second only if an image has 16 bits.
	shallow []byte
	deep    []uint16
}

// Part returns some of the rows, before they are kept.
func (s *Set) Part(rows []int) *Set {
	part := &Set{}
	for _, row := range rows {
		part.Files, part.Classes = append(part.Files, s.Files[row]), append(part.Classes, s.Classes[row])
	}
	return part
}

// Keep decodes as many rows of a set as there is room for. Survey must have seen them.
func (r *Reader) Keep(s *Set) error {
	size, bytes := r.Format.Size(), int64(r.Format.Size())
	deep := r.deep && !r.Format.OldReading
	if deep {
		bytes *= 2
	}
	s.reader, s.kept = r, int(min(int64(len(s.Files)), r.room/bytes))
	r.room -= int64(s.kept) * bytes
	if deep {
		s.deep = make([]uint16, s.kept*size)
	} else {
		s.shallow = make([]byte, s.kept*size)
	}
	return eachImage(s.Files[:s.kept], func(i int) error {
		pixels, err := r.decode(s.Files[i])
		if deep {
			copy(s.deep[i*size:], pixels)
			return err
		}
		for j, p := range pixels {
			s.shallow[i*size+j] = byte(p >> 8)
		}
		return err
	})
}

// Left returns the number of rows that are not kept.
func (s *Set) Left() int { return len(s.Files) - s.kept }

// Gather writes the pixels of some rows, from 0 to 1.
func (s *Set) Gather(inputs []float32, rows []int) error {
	size := s.reader.Format.Size()
	var files []string // those to decode
	var places []int   // and where in the batch they go
	for i, row := range rows {
		switch out := inputs[i*size:][:size]; {
		case row >= s.kept:
			files, places = append(files, s.Files[row]), append(places, i)
		case s.deep != nil:
			ScalePixels(out, s.deep[row*size:][:size])
		default:
			for j, p := range s.shallow[row*size:][:size] {
				out[j] = unitPixels[p]
			}
		}
	}
	if files == nil {
		return nil
	}
	return source.InFile(s.reader.search.top, s.decode(inputs, files, places))
}

func (s *Set) decode(inputs []float32, files []string, places []int) error {
	return eachImage(files, func(i int) error {
		pixels, err := s.reader.decode(files[i])
		ScalePixels(inputs[places[i]*len(pixels):], pixels)
		return err
	})
}

// unitPixels is x/255 for every byte, as an array of uint8 gives.
var unitPixels = func() (table [256]float32) {
	for x := range table {
		table[x] = float32(x) / 255
	}
	return table
}()

// ScalePixels writes pixels as numbers from 0 to 1. An 8-bit image's are exactly its bytes over 255.
func ScalePixels(dst []float32, pixels []uint16) {
	for i, p := range pixels {
		dst[i] = float32(p) / 65535
	}
}
