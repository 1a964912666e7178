// Package tokenizer turns texts into a Hugging Face model's token ids and back, exactly as AutoTokenizer of
// transformers 5 does.
//
//	t, err := tokenizer.Open(os.DirFS(folder))
//	e, err := t.Encode("Where is my order?", tokenizer.Options{MaxLength: 256})
//	text, err := t.Decode(e.IDs, tokenizer.DecodeOptions{})
//
// It has the models WordPiece, BPE, Unigram and WordLevel, with every normalizer, pre-tokenizer, post-processor and
// decoder of tokenizer.json. [Tokenizer.EncodePair] makes one input of two texts. [Tokenizer.EncodeChat] applies the
// model's chat template, and [Tokenizer.EncodeAnswers] also tells which tokens are the assistant's, for a loss. A
// [Decoder] gives text as a model generates it. Nothing is padded.
//
// # The files
//
// transformers does not always follow tokenizer.json. For a class such as BertTokenizer or GPT2Tokenizer, named in
// tokenizer_config.json or implied by the model_type in config.json, it takes the vocabulary from that file and the
// rest from the class. This package does the same for the classes of BERT, MPNet, RoBERTa, XLM-RoBERTa, GPT-2, Llama,
// Qwen2, Gemma and T5, and follows the file for PreTrainedTokenizerFast. It refuses any other class by name, as it
// does any setting that it cannot follow. A folder with no tokenizer.json may have vocab.txt, or vocab.json and
// merges.txt.
//
// As in transformers, a special token that is written in a text, such as "[SEP]", becomes that token, unless
// tokenizer_config.json sets split_special_tokens.
//
// # Limits
//
// A model's files may come from anyone, so none of its code is run. A regular expression gets 3 seconds and 20 more
// for each MB of the text. A chat template has a budget of steps and bytes that lasts it under a second and 100 MB,
// and grows with the conversation. A text may have 100 MB, and takes time in proportion to its length.
package tokenizer
