// Package pretrained opens Hugging Face's models, to run them, to tune them and to save them again.
//
//	m, err := pretrained.Open(ctx, "hf:sentence-transformers/all-MiniLM-L6-v2", pretrained.Options{})
//	text, err := m.Encode("Where is my order?", pretrained.TextOptions{})
//	batch, _ := m.Pack([]tokenizer.Encoding{text}, 1)
//	vectors := m.Vectors(nn.Evaluation(eager.NewContext()), batch)
//
// [Open] takes a folder, an adapter's folder or a name on the hub. [Options] choose the head, LoRA and how the weights
// are stored. [Model.Save] writes a folder that transformers, sentence-transformers or PEFT opens.
//
// A batch has no padding: [Model.Pack] lays its texts end to end, and a text's result does not depend on the others.
//
// # Architectures
//
// They are bert, distilbert, roberta, xlm-roberta, mpnet, gpt2, llama, qwen2, qwen3, vit and resnet. A setting that
// would change the results is followed, or refused by name, and so is a tensor that the model has no place for.
// Weights are read from safetensors only, and a model's own code is never run.
//
// An [Architecture] is a function that reads a [Config] and makes layers from a [Source]. Pass your own in
// [Options.Architectures].
package pretrained
