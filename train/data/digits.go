package data

import (
	"bytes"
	"compress/gzip"
	_ "embed" // for the digits
	"io"
	"strconv"
)

//go:embed digits/digits.csv.gz
var digitsFile []byte

// Digits returns the UCI handwritten digits, by E. Alpaydin and C. Kaynak, under
// CC BY 4.0: 1,797 images of 8x8 pixels, in 10 classes. A pixel x, from 0 to 16,
// is standardised as (x-5)/6. Every fifth image is in the test split.
func Digits() (*Bundle, error) {
	const side, mean, deviation = 8, 5, 6
	z, err := gzip.NewReader(bytes.NewReader(digitsFile))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(z)
	if err != nil {
		return nil, err
	}
	var images [2][]float32
	var labels [2][]int32
	for row, line := range bytes.Fields(text) {
		split := row % 5 / 4
		for i, cell := range bytes.Split(line, []byte(",")) {
			v, err := strconv.Atoi(string(cell))
			if err != nil {
				return nil, err
			}
			if i < side*side {
				images[split] = append(images[split], float32(v-mean)/deviation)
			} else {
				labels[split] = append(labels[split], int32(v))
			}
		}
	}
	b := &Bundle{Encoding: &Encoding{
		Version: EncodingVersion, Task: Classification, Shape: []int{side, side}, Outputs: 10,
	}}
	fields := b.Encoding.fields(Training)
	split := func(i int) Dataset {
		columns := []elements{slice[float32](images[i]), slice[int32](labels[i])}
		return &memory{origin{encoding: b.Encoding, training: true}, len(labels[i]), fields, columns}
	}
	b.Train, b.Test = split(0), split(1)
	return b, nil
}
