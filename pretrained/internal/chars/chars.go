// Package chars classifies characters as Hugging Face's tokenizers does.
//
// That library takes each property from another dependency, and those range from Unicode 8 to Unicode 17. To BERT's
// normalizer a recent accent is no accent, while the patterns know letters that Go does not. Go's tables would give
// other ids for such characters, and would change with Go's version, so make_tables.py records the library's answers.
package chars

import (
	"iter"
	"sort"
	"unicode"
)

// A Class holds the properties of a character: its category in the low five bits, then the flags, then its script.
type Class uint32

// The flags.
const (
	Space       Class = 32 << iota
	Numeric           // to the pre-tokenizer Digits
	Word              // to the pre-tokenizer Whitespace, and beside an added token
	PatternWord       // matches \w
	Punctuation       // to the pre-tokenizers of BERT and Punctuation
	Control           // is dropped by BERT's normalizer
	Accent            // is dropped by BERT's normalizer with strip_accents
	Mark              // is dropped by StripAccents
	Normalizes        // has a decomposition or a combining class
)

const categories = "CnCcCfCoCsLuLlLtLmLoMnMcMeNdNlNoPcPdPsPePiPfPoSmScSkSoZsZlZp"

// Has reports whether the class has any of the flags.
func (c Class) Has(flags Class) bool { return c&flags != 0 }

// Category returns the general category that patterns see, such as "Lu".
func (c Class) Category() string { return categories[2*(c&31):][:2] }

// Major returns the first letter of the category.
func (c Class) Major() byte { return categories[2*(c&31)] }

// Script returns a number for the script, which is 0 for a character that goes with any.
func (c Class) Script() int { return int(c >> 16) }

// A run of characters with one class lasts until the next begins.
type run struct {
	first rune
	class Class
}

// common spares the search for all but the rarest scripts and the emoji.
var common = func() (table [0x10000]Class) {
	next := 0
	for r := range table {
		if runs[next].first <= rune(r) {
			next++
		}
		table[r] = runs[next-1].class
	}
	return table
}()

// Of returns the class of a character.
func Of(r rune) Class {
	if uint32(r) < uint32(len(common)) {
		return common[r]
	}
	return search(r)
}

func search(r rune) Class {
	return runs[sort.Search(len(runs)-1, func(i int) bool { return runs[i+1].first > r })].class
}

// Ranges yields in order the first and last character of each range whose classes are wanted.
func Ranges(wanted func(Class) bool) iter.Seq2[rune, rune] {
	return func(yield func(first, last rune) bool) {
		first := rune(-1)
		for _, run := range runs {
			switch want := wanted(run.class); {
			case want && first < 0:
				first = run.first
			case !want && first >= 0:
				if !yield(first, run.first-1) {
					return
				}
				first = -1
			}
		}
		if first >= 0 {
			yield(first, unicode.MaxRune)
		}
	}
}

// In a capitalRun, every stride-th character is a capital, and adding the difference gives its small letter.
type capitalRun struct{ first, last, stride, difference rune }

// Lower returns the small letter of a capital, and any other character as it is. U+0130, whose small form is two
// characters, is left to the caller.
func Lower(r rune) rune {
	i := sort.Search(len(capitals)-1, func(i int) bool { return capitals[i].last >= r })
	if c := capitals[i]; c.first <= r && r <= c.last && (r-c.first)%c.stride == 0 {
		return r + c.difference
	}
	return r
}
