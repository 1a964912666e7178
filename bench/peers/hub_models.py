"""Models of the sizes of all-MiniLM-L6-v2 and SmolLM2-135M, with random weights, and the texts to time them on.

Usage: hub_models.py FOLDER     writes FOLDER/minilm and FOLDER/smol
"""

import json
import random
import subprocess
import sys
from pathlib import Path

import torch
import transformers as hf
from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

GOROOT = subprocess.check_output(["go", "env", "GOROOT"], text=True).strip()
BOOK = Path(GOROOT, "src/testdata/Isaac.Newton-Opticks.txt").read_text()


def reviews() -> list[tuple[str, int]]:
    """Runs of the book's words with random labels. With [CLS] and [SEP] they have the lengths of ../tune.go."""
    rng, words = random.Random(0), [word for word in BOOK.split() if word.isalpha()]
    starts = [rng.randrange(len(words) - 40) for _ in range(1000)]
    return [(" ".join(words[at:at + 2 + int(34 * rng.random() ** 2)]), rng.randrange(2)) for at in starts]


REVIEWS = reviews()


def write_minilm(folder: Path) -> None:
    config = hf.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    hf.AutoModel.from_config(config).save_pretrained(folder)
    special = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")}
    t = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    t.normalizer, t.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    t.train_from_iterator([BOOK], trainers.WordPieceTrainer(
        vocab_size=config.vocab_size, special_tokens=[*special.values()], show_progress=False))
    t.post_processor, t.decoder = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2)), decoders.WordPiece()
    hf.PreTrainedTokenizerFast(tokenizer_object=t, model_max_length=512, **special).save_pretrained(folder)
    parts = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    (folder / "1_Pooling").mkdir(exist_ok=True)
    for name, content in {
        "modules.json": [{"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
                         for i, (kind, path) in enumerate(parts.items())],
        "1_Pooling/config.json": {"word_embedding_dimension": 384, "pooling_mode_mean_tokens": True},
        "sentence_bert_config.json": {"max_seq_length": 256, "do_lower_case": False},
    }.items():
        (folder / name).write_text(json.dumps(content))


def write_smol(folder: Path) -> None:
    config = hf.LlamaConfig(vocab_size=49152, hidden_size=576, num_hidden_layers=30, num_attention_heads=9,
                            num_key_value_heads=3, intermediate_size=1536, max_position_embeddings=8192,
                            tie_word_embeddings=True, bos_token_id=None, eos_token_id=0)
    hf.AutoModelForCausalLM.from_config(config).to(torch.bfloat16).save_pretrained(folder)
    t = Tokenizer(models.BPE())
    t.pre_tokenizer, t.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    t.train_from_iterator([BOOK], trainers.BpeTrainer(
        vocab_size=config.vocab_size, special_tokens=["<|end|>", "<|start|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False))
    hf.PreTrainedTokenizerFast(tokenizer_object=t, model_max_length=8192, eos_token="<|end|>").save_pretrained(folder)


if __name__ == "__main__":
    torch.manual_seed(0)
    hf.logging.disable_progress_bar()
    write_minilm(Path(sys.argv[1], "minilm"))
    write_smol(Path(sys.argv[1], "smol"))
