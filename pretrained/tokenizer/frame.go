package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/pdev/pdev/internal/message"
)

// A frame is what the post-processors make of one text or two: the special tokens around them, and the token types.
type frame struct {
	single, pair []slot
	// trims has an entry for each post-processor that takes spaces out of the offsets: its add_prefix_space.
	trims []bool
}

// A slot holds a text, or special tokens if it has ids.
type slot struct {
	text      int
	ids       []int32
	tokenType int32
}

const specialTokens = -1

func textSlot(text int, tokenType int32) slot { return slot{text: text, tokenType: tokenType} }

func tokenSlot(id, tokenType int32) slot { return slot{specialTokens, []int32{id}, tokenType} }

func bertFrame(cls, sep int32) *frame {
	single := []slot{tokenSlot(cls, 0), textSlot(0, 0), tokenSlot(sep, 0)}
	return &frame{single: single, pair: append(single[:3:3], textSlot(1, 1), tokenSlot(sep, 1))}
}

// robertaFrame has two separators between the texts, and gives the second text a type.
func robertaFrame(cls, sep, second int32) *frame {
	f := bertFrame(cls, sep)
	f.pair = append(f.single[:3:3], tokenSlot(sep, 0), textSlot(1, second), tokenSlot(sep, second))
	return f
}

// plainFrame puts each text between the ids, of which a negative one is left out.
func plainFrame(bos, eos, second int32) *frame {
	around := func(text int, tokenType int32) (slots []slot) {
		for _, s := range []slot{tokenSlot(bos, tokenType), textSlot(text, tokenType), tokenSlot(eos, tokenType)} {
			if s.text != specialTokens || s.ids[0] >= 0 {
				slots = append(slots, s)
			}
		}
		return slots
	}
	return &frame{single: around(0, 0), pair: append(around(0, 0), around(1, second)...)}
}

func newFrame(c *component) (*frame, error) {
	parts, err := optional(c, postProcessor)
	if err != nil {
		return nil, err
	}
	whole, framed := plainFrame(-1, -1, 1), false
	for _, part := range parts {
		if framed && part.single != nil {
			return nil, errors.New("a Sequence of two post-processors that add tokens is not supported")
		}
		whole.trims = append(whole.trims, part.trims...)
		if part.single != nil {
			whole.single, whole.pair, framed = part.single, part.pair, true
		}
	}
	return whole, nil
}

func postProcessor(c *component) ([]*frame, error) {
	var trims []bool
	if or(c.TrimOffsets, true) {
		trims = []bool{or(c.AddPrefixSpace, true)}
	}
	switch c.Type {
	case "Sequence":
		return sequence(c.Processors, postProcessor)
	case "ByteLevel":
		return []*frame{{trims: trims}}, nil
	case "BertProcessing", "RobertaProcessing":
		var cls, sep uint32
		if json.Unmarshal(c.Cls[1], &cls) != nil || json.Unmarshal(c.Sep[1], &sep) != nil || max(cls, sep) >= maxID {
			return nil, fmt.Errorf("%s lacks the id of cls or sep", c.Type)
		}
		if c.Type == "BertProcessing" {
			return []*frame{bertFrame(int32(cls), int32(sep))}, nil
		}
		f := robertaFrame(int32(cls), int32(sep), 0)
		f.trims = trims
		return []*frame{f}, nil
	case "TemplateProcessing":
		single, err := c.slots(c.Single, 1)
		if err != nil {
			return nil, err
		}
		pair, err := c.slots(c.Pair, 2)
		return []*frame{{single: single, pair: pair}}, err
	}
	return nil, unsupported("post-processor", c.Type)
}

type templatePart struct {
	Sequence, SpecialToken *struct {
		ID     string
		TypeID int32 `json:"type_id"`
	}
}

func (c *component) slots(template []templatePart, texts int) ([]slot, error) {
	slots := []slot{}
	for _, part := range template {
		switch text, token := part.Sequence, part.SpecialToken; {
		case text != nil && text.ID == "A":
			slots = append(slots, textSlot(0, text.TypeID))
		case text != nil && text.ID == "B" && texts == 2:
			slots = append(slots, textSlot(1, text.TypeID))
		case token != nil:
			ids := c.SpecialTokens[token.ID].IDs
			if len(ids) == 0 || len(ids) > maxSteps || !validIDs(ids) {
				return nil, fmt.Errorf("TemplateProcessing has no valid ids for %s", message.Quote(token.ID))
			}
			slots = append(slots, slot{specialTokens, ids, token.TypeID})
		default:
			return nil, errors.New("TemplateProcessing has a part that is neither one of the texts nor a token")
		}
	}
	if len(slots) > maxSteps {
		return nil, fmt.Errorf("TemplateProcessing has over %d parts", maxSteps)
	}
	return slots, nil
}

func validIDs(ids []int32) bool {
	for _, id := range ids {
		if id < 0 || id >= maxID {
			return false
		}
	}
	return true
}

// offsets returns a token's part of the text. The space that a pre-tokenizer adds to the first token is not in the
// text, so it is not trimmed.
func (f *frame) offsets(text string, p place, first bool) Span {
	start, end := int(p.Start), int(p.End)
	for _, addsSpace := range f.trims {
		leading := p.leading
		if leading == 1 && addsSpace && (first || start == 0) {
			leading = 0
		}
		for ; leading > 0 && start < end; leading-- {
			_, size := utf8.DecodeRuneInString(text[start:])
			start += size
		}
		trimmed, trailing := end, p.trailing
		for ; trailing > 0 && trimmed > 0; trailing-- {
			_, size := utf8.DecodeLastRuneInString(text[:trimmed])
			trimmed -= size
		}
		if trailing == 0 {
			end = max(trimmed, start)
		}
	}
	return Span{start, end}
}
