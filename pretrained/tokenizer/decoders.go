package tokenizer

import (
	"bytes"
	"encoding/hex"
	"slices"
	"unicode/utf8"

	"github.com/pdev/pdev/pretrained/internal/pattern"
)

// A stage of decoding makes, for one text, the sink that comes before the next.
type stage func(d *Decoder, next sink) sink

// A stageBuilder builds decoders in their order.
type stageBuilder struct {
	// fused is true after a decoder that joins all tokens into one. The later stages get that one in parts.
	fused bool
}

func newStages(c *component, cleanUp bool) ([]stage, error) {
	stages, err := optional(c, new(stageBuilder).build)
	if c == nil {
		stages = []stage{separating("", false)}
	}
	if cleanUp {
		for _, pair := range cleanUps {
			stages = append(stages, replacingAcross(pair[0], pair[1]))
		}
	}
	return stages, err
}

// cleanUps take out the spaces that splitting at punctuation leaves.
var cleanUps = [][2]string{
	{" .", "."}, {" ?", "?"}, {" !", "!"}, {" ,", ","}, {" ' ", "'"}, {" n't", "n't"}, {" 'm", "'m"},
	{" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
}

// cleanUpTokens is the library's own cleaning, which is within each token, and has one replacement more.
func cleanUpTokens() (stages []stage) {
	for _, pair := range slices.Insert(slices.Clone(cleanUps), 7, [2]string{" do not", " don't"}) {
		stages = append(stages, replacing(pattern.Literal(pair[0]), pair[1]))
	}
	return stages
}

func (b *stageBuilder) build(c *component) ([]stage, error) {
	switch {
	case c.Type == "Sequence":
		return sequence(c.Decoders, b.build)
	case c.Type == "Fuse":
		b.fused = true
		return nil, nil
	case b.fused && c.Type == "Strip" && c.Stop == 0:
		return []stage{strippingStart(c.Content, c.Start)}, oneCharacter("content", c.Content)
	case b.fused && c.Type == "Replace" && or(c.Pattern.String, "") != "":
		return []stage{replacingAcross(*c.Pattern.String, c.Content)}, checkTokenSize(*c.Pattern.String)
	}
	stages, err := tokenStages(c)
	if b.fused {
		stages = slices.Insert(stages, 0, gathering)
	}
	b.fused = c.Type == "ByteLevel"
	return stages, err
}

// tokenStages builds a decoder that is given whole tokens.
func tokenStages(c *component) ([]stage, error) {
	switch c.Type {
	case "ByteLevel":
		return []stage{unspelling}, nil
	case "ByteFallback":
		return []stage{joiningBytes}, nil
	case "WordPiece":
		stages := []stage{separating(or(c.Prefix, "##"), true)}
		if or(c.Cleanup, true) {
			stages = append(stages, cleanUpTokens()...)
		}
		return stages, nil
	case "Metaspace":
		scheme, err := c.prependScheme()
		return []stage{restoringSpaces(c.Replacement, scheme != "never")}, err
	case "Replace":
		find, err := c.Pattern.compile()
		return []stage{replacing(find, c.Content)}, err
	case "Strip":
		return []stage{stripping(c.Content, c.Start, c.Stop)}, oneCharacter("content", c.Content)
	case "BPEDecoder":
		return []stage{endingWords(or(c.Suffix, "</w>"))}, nil
	case "CTC":
		stages := []stage{droppingRepeats, replacing(pattern.Literal(or(c.PadToken, "<pad>")), "")}
		if or(c.Cleanup, true) {
			stages = append(stages, cleanUpTokens()...)
			stages = append(stages, replacing(pattern.Literal(or(c.WordDelimiterToken, "|")), " "))
		}
		return stages, nil
	}
	return nil, unsupported("decoder", c.Type)
}

// eachToken makes a stage of a function that appends a token's new form to a buffer.
func eachToken(change func(buffer, token []byte, first bool) []byte) stage {
	return func(d *Decoder, next sink) sink {
		var buffer []byte
		first := !d.options.Continues
		return sink{func(token []byte) {
			buffer, first = change(buffer[:0], token, first), false
			next.push(buffer)
		}, next.finish}
	}
}

// separating puts a space before each token but the first. If it glues, a token with the prefix loses that instead.
func separating(prefix string, glues bool) stage {
	return eachToken(func(buffer, token []byte, first bool) []byte {
		switch {
		case first:
		case glues && bytes.HasPrefix(token, []byte(prefix)):
			token = token[len(prefix):]
		default:
			buffer = append(buffer, ' ')
		}
		return append(buffer, token...)
	})
}

func appendReplaced(buffer, text []byte, old, with string) []byte {
	for {
		before, after, found := bytes.Cut(text, []byte(old))
		if !found || old == "" {
			return append(buffer, text...)
		}
		buffer, text = append(append(buffer, before...), with...), after
	}
}

func restoringSpaces(mark string, prepended bool) stage {
	return eachToken(func(buffer, token []byte, first bool) []byte {
		if first && prepended {
			return appendReplaced(buffer, token, mark, "")
		}
		return appendReplaced(buffer, token, mark, " ")
	})
}

func stripping(content string, start, stop int) stage {
	character := []byte(content)
	return eachToken(func(buffer, token []byte, _ bool) []byte {
		for i := 0; i < start && bytes.HasPrefix(token, character); i++ {
			token = token[len(character):]
		}
		for i := 0; i < stop && bytes.HasSuffix(token, character); i++ {
			token = token[:len(token)-len(character)]
		}
		return append(buffer, token...)
	})
}

// strippingStart takes a character off the start of the whole text, up to a number of times.
func strippingStart(content string, times int) stage {
	character := []byte(content)
	return func(d *Decoder, next sink) sink {
		left := times
		if d.options.Continues {
			left = 0
		}
		return sink{func(part []byte) {
			for ; left > 0 && bytes.HasPrefix(part, character); left-- {
				part = part[len(character):]
			}
			if len(part) > 0 {
				left = 0
				next.push(part)
			}
		}, next.finish}
	}
}

// replacing replaces the matches within each token.
func replacing(find pattern.Pattern, content string) stage {
	return func(d *Decoder, next sink) sink {
		var buffer []byte
		var matches []span
		return sink{func(token []byte) {
			matches = matches[:0]
			if len(token) > 0 && d.err == nil {
				matches, d.err = find(matches, token, &d.clock)
			}
			if !d.mayGrow(len(matches) * len(content)) {
				return
			}
			buffer = buffer[:0]
			at := int32(0)
			for _, m := range matches {
				buffer, at = append(append(buffer, token[at:m.Start]...), content...), m.End
			}
			buffer = append(buffer, token[at:]...)
			next.push(buffer)
		}, next.finish}
	}
}

// replacingAcross replaces a string in the whole text. It holds back an end that may be the start of one.
func replacingAcross(s, content string) stage {
	old := []byte(s)
	return func(d *Decoder, next sink) sink {
		var held, buffer []byte
		return sink{func(part []byte) {
			held, buffer = append(held, part...), buffer[:0]
			rest := held
			for {
				before, after, found := bytes.Cut(rest, old)
				if !found || !d.mayGrow(len(content)) {
					break
				}
				buffer, rest = append(append(buffer, before...), content...), after
			}
			certain := max(0, len(rest)-len(old)+1)
			for !bytes.HasPrefix(old, rest[certain:]) {
				certain++
			}
			buffer = append(buffer, rest[:certain]...)
			held = append(held[:0], rest[certain:]...)
			next.push(buffer)
		}, func() {
			next.push(held)
			next.finish()
		}}
	}
}

// gathering holds back all of the text, for a decoder that needs it as one token.
func gathering(_ *Decoder, next sink) sink {
	var held []byte
	return sink{func(part []byte) { held = append(held, part...) }, func() {
		next.push(held)
		next.finish()
	}}
}

// unspelling turns byte-level tokens into text. The longest start of a character that goes no further is one U+FFFD.
func unspelling(_ *Decoder, next sink) sink {
	var held, buffer []byte
	return sink{func(token []byte) {
		held, buffer = appendSpelled(held, token), buffer[:0]
		rest := held
		for utf8.FullRune(rest) {
			c, size := utf8.DecodeRune(rest)
			if c == utf8.RuneError && size == 1 {
				for size < len(rest) && !utf8.FullRune(rest[:size+1]) {
					size++
				}
			}
			buffer, rest = utf8.AppendRune(buffer, c), rest[size:]
		}
		held = append(held[:0], rest...)
		next.push(buffer)
	}, func() {
		if len(held) > 0 {
			next.push([]byte(string(utf8.RuneError)))
		}
		next.finish()
	}}
}

// joiningBytes turns a run of tokens such as <0xE2> into text. If any of the run is not UTF-8, each of its bytes is
// U+FFFD, so it is held back until it ends.
func joiningBytes(_ *Decoder, next sink) sink {
	var held []byte
	invalid := []byte(string(utf8.RuneError))
	flush := func() {
		if !utf8.Valid(held) {
			for range held {
				next.push(invalid)
			}
		} else if len(held) > 0 {
			next.push(held)
		}
		held = held[:0]
	}
	return sink{func(token []byte) {
		var b [1]byte
		if len(token) == len("<0x00>") && bytes.HasPrefix(token, []byte("<0x")) && token[5] == '>' {
			if _, err := hex.Decode(b[:], token[3:5]); err == nil {
				held = append(held, b[0])
				return
			}
		}
		flush()
		next.push(token)
	}, func() {
		flush()
		next.finish()
	}}
}

// endingWords turns the suffix of a word into a space, except in the last token.
func endingWords(suffix string) stage {
	return func(_ *Decoder, next sink) sink {
		var held, buffer []byte
		holding := false
		release := func(space string) {
			if holding {
				buffer = appendReplaced(buffer[:0], held, suffix, space)
				next.push(buffer)
			}
		}
		return sink{func(token []byte) {
			release(" ")
			held, holding = append(held[:0], token...), true
		}, func() {
			release("")
			next.finish()
		}}
	}
}

func droppingRepeats(_ *Decoder, next sink) sink {
	var last []byte
	return sink{func(token []byte) {
		if !bytes.Equal(token, last) {
			last = append(last[:0], token...)
			next.push(token)
		}
	}, next.finish}
}
