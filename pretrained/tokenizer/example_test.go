package tokenizer_test

import (
	"fmt"
	"log"
	"os"

	"github.com/pdev/pdev/pretrained/tokenizer"
)

func Example() {
	t, err := tokenizer.Open(os.DirFS("testdata/bert"))
	if err != nil {
		log.Fatal(err)
	}
	text := "Where is my ORDER? It has not arrived."
	e, err := t.Encode(text, tokenizer.Options{MaxLength: 7, Offsets: true})
	if err != nil {
		log.Fatal(err)
	}
	for i, id := range e.IDs {
		token, _ := t.Token(id)
		fmt.Printf("%s %q\n", token, text[e.Offsets[i].Start:e.Offsets[i].End])
	}
	fmt.Println("cut:", e.Cut)
	// Output:
	// [CLS] ""
	// where "Where"
	// is "is"
	// my "my"
	// order "ORDER"
	// ? "?"
	// [SEP] ""
	// cut: true
}

func ExampleTokenizer_EncodePair() {
	t, err := tokenizer.Open(os.DirFS("testdata/bert"))
	if err != nil {
		log.Fatal(err)
	}
	e, err := t.EncodePair("my order", "the parcel", tokenizer.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(e.Types)
	fmt.Println(t.Decode(e.IDs, tokenizer.DecodeOptions{Special: true}))
	// Output:
	// [0 0 0 0 1 1 1]
	// [CLS] my order [SEP] the parcel [SEP] <nil>
}

func ExampleTokenizer_EncodeAnswers() {
	t, err := tokenizer.Open(os.DirFS("testdata/chat"))
	if err != nil {
		log.Fatal(err)
	}
	ids, answer, err := t.EncodeAnswers([]tokenizer.Message{
		{Role: "user", Content: "Where is my order?"},
		{Role: "assistant", Content: "It is on its way."},
	}, tokenizer.ChatOptions{})
	if err != nil {
		log.Fatal(err)
	}
	var learned []int32
	for i, id := range ids {
		if answer[i] {
			learned = append(learned, id)
		}
	}
	text, err := t.Decode(learned, tokenizer.DecodeOptions{Special: true})
	fmt.Printf("%q %v\n", text, err)
	// Output: "It is on its way.<|end|>\n" <nil>
}

func ExampleDecoder() {
	t, err := tokenizer.Open(os.DirFS("testdata/chat"))
	if err != nil {
		log.Fatal(err)
	}
	// This tokenizer has a token for each of the character's three bytes.
	e, err := t.Encode("龍!", tokenizer.Options{})
	if err != nil {
		log.Fatal(err)
	}
	d := t.NewDecoder(tokenizer.DecodeOptions{})
	for _, id := range e.IDs {
		part, err := d.Append(nil, id)
		fmt.Printf("%q %v\n", part, err)
	}
	rest, err := d.Finish(nil)
	fmt.Printf("%q %v\n", rest, err)
	// Output:
	// "" <nil>
	// "" <nil>
	// "龍" <nil>
	// "!" <nil>
	// "" <nil>
}
