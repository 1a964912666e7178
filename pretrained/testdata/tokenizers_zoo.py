"""Small tokenizers of each family that published models use, trained on this project's own documentation."""

from pathlib import Path

import transformers as hf
from tokenizers import (
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

SIZE = 320
CORPUS = (Path(__file__).parent / "../../CONTRIBUTING.md").read_text().encode("ascii", "ignore").decode().split("\n\n")
CHAT = ("{% for m in messages %}<|start|>{{ m['role'] }}\n{{ m['content'] | trim }}<|end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}")
WORDS = (r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
         r"|\s+(?!\S)|\s+")
ROBERTA = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>", "mask_token": "<mask>"}
BERT = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]", "mask_token": "[MASK]"}
Words = hf.PreTrainedTokenizerFast


def wordpiece(lowercase: bool = True, types: bool = True) -> Words:
    t = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    t.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    t.pre_tokenizer, t.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    trainer = trainers.WordPieceTrainer(vocab_size=SIZE, special_tokens=[*BERT.values()], show_progress=False)
    t.train_from_iterator(CORPUS, trainer)
    t.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    names = ["input_ids", "attention_mask", *["token_type_ids"] * types]
    return Words(tokenizer_object=t, model_input_names=names, **BERT)


def unigram() -> Words:
    t = Tokenizer(models.Unigram())
    t.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Replace(Regex(" {2,}"), " ")])
    t.pre_tokenizer, t.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    special = [*ROBERTA.values()]
    trainer = trainers.UnigramTrainer(vocab_size=SIZE, special_tokens=special, unk_token="<unk>", show_progress=False)
    t.train_from_iterator(CORPUS, trainer)
    t.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return Words(tokenizer_object=t, **ROBERTA)


def byte_pairs(special: list[str], first: list[pre_tokenizers.PreTokenizer]) -> Tokenizer:
    t = Tokenizer(models.BPE())
    last = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not first)
    t.pre_tokenizer, t.decoder = pre_tokenizers.Sequence([*first, last]), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=SIZE, special_tokens=special, initial_alphabet=alphabet, show_progress=False)
    t.train_from_iterator(CORPUS, trainer)
    return t


def roberta() -> Words:
    t = byte_pairs([*ROBERTA.values()], [])
    t.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    return Words(tokenizer_object=t, **ROBERTA)


def chat() -> Words:
    t = byte_pairs(["<|end|>", "<|start|>"], [pre_tokenizers.Split(Regex(WORDS), "isolated")])
    return Words(tokenizer_object=t, eos_token="<|end|>", pad_token="<|end|>", chat_template=CHAT)
