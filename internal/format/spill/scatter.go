package spill

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"
)

// Buckets returns arrays that are to be written at once, and whose pages take about so much memory together.
func Buckets[T Element](s *Store, count, memory int) []Array[T] {
	buckets := make([]Array[T], count)
	for i := range buckets {
		buckets[i] = Array[T]{store: s, pageBytes: min(max(memory/count, leastPage), largestPage)}
	}
	return buckets
}

// Scatter sorts records of one size by their places, with no random access to the disk. Put deals the
// records into a bucket for each run of places, and Get loads one bucket at a time.
type Scatter struct {
	width, run int // the bytes of a record with its place, and the places of a bucket
	buckets    []Array[byte]

	loaded  int // the bucket, or -1 while records are put
	records []byte
	index   []int32 // for each place of that bucket, the number of its record from 1
}

const placeBytes = 4

// NewScatter returns a scatter that takes about so much memory. For very many places it takes more, as their
// square root grows, so that the disk is not written in crumbs.
func NewScatter(s *Store, places, width, memory int) *Scatter {
	width += placeBytes
	memory = max(memory, int(math.Sqrt(float64(places)*float64(width)*float64(min(memory>>9, 64<<10)))))
	run := max(min(memory/width, places), 1)
	return &Scatter{width: width, run: run, buckets: Buckets[byte](s, places/run+1, memory), loaded: -1}
}

// Put returns the record of a place, to be written before the next call. No Put may follow a Get.
func (s *Scatter) Put(place int) []byte {
	record := s.buckets[place/s.run].Grow(s.width)
	binary.LittleEndian.PutUint32(record, uint32(place%s.run))
	return record[placeBytes:]
}

// Get returns the record of a place, or nil if it has none. It is valid until the next call, which
// is quick if the places rise.
func (s *Scatter) Get(place int) []byte {
	if uint(place-s.loaded*s.run) >= uint(s.run) {
		s.load(place / s.run)
	}
	number := int(s.index[place-s.loaded*s.run])
	if number == 0 {
		return nil
	}
	return s.records[(number-1)*s.width+placeBytes : number*s.width]
}

func (s *Scatter) load(bucket int) {
	if s.loaded < 0 {
		for i := range s.buckets {
			s.buckets[i].Flush()
		}
		s.index = make([]int32, s.run)
	}
	b := &s.buckets[bucket]
	s.loaded, s.records = bucket, slices.Grow(s.records[:0], b.Len())[:b.Len()]
	b.Read(s.records, 0)
	clear(s.index)
	for i := range b.Len() / s.width {
		s.index[binary.LittleEndian.Uint32(s.records[i*s.width:])] = int32(i + 1)
	}
}

// CountDistinct returns how many of at most so many values differ.
func CountDistinct(s *Store, most int, values iter.Seq[uint64]) (count int) {
	const perBucket, odd = 1 << 18, 0x9e3779b97f4a7c15 // a product with it spreads bits upward
	buckets := Buckets[uint64](s, most/perBucket+1, Working())
	for v := range values {
		buckets[v*odd>>32%uint64(len(buckets))].Append(v)
	}
	seen := map[uint64]struct{}{}
	for i := range buckets {
		clear(seen)
		for _, v := range buckets[i].All() {
			seen[v] = struct{}{}
		}
		count += len(seen)
	}
	return count
}
