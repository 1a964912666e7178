"""Makes small tokenizers that between them have every component, class and setting.

    python make_tokenizers.py          writes results.jsonl.gz, and the folders bert and chat for the examples
    python make_tokenizers.py FOLDER   writes each tokenizer there, for results.py
"""

import gzip
import json
import random
import struct
import sys
import tempfile
import unicodedata
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import results
import transformers as hf
from tokenizers import AddedToken, Regex, Tokenizer, models, trainers
from tokenizers import decoders as d
from tokenizers import normalizers as n
from tokenizers import pre_tokenizers as p
from tokenizers import processors as post

Files = dict[str, Any]
Named = Iterator[tuple[str, Files]]

RNG = random.Random(1)
CORPUS = [" ".join(RNG.choices(results.WORDS[:40], k=12) + RNG.choices(results.WORDS, k=2)) for _ in range(300)]
CORPUS += ["Where is my order? It is on its way.\n\n  ... aaaa xxxx 0000", "user assistant system"] * 40
BERT = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
ROBERTA = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
TURNS = ["<|end|>", "<|start|>"]
BYTES = [f"<0x{b:02X}>" for b in range(256)]
CHAT = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content | trim }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PATTERNS = [
    LLAMA3,
    LLAMA3.replace("{1,3}", "{1,2}"),
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{M}]+(?i:'s|'ll)?|\p{N}{1,3}+|[\p{P}\p{S}]++|\s+$",
    r" ?[^(\s|[.,!?…。，])]+",
    r"^.|\b\w{2}?\B|\d{,2}\.|[a-z&&[^aeiou]]{2,}?|\h\h\z|[一-龥\u3040-\x{30ff}]+|(?<=')\P{^L}|\p{Greek}+",
    r"(?i)[h-k]\W|(?m:\t.)|o*",
]


def train(model: models.Model, splitter: p.PreTokenizer, size: int, special: list[str], **options: Any) -> Tokenizer:
    """Trains a tokenizer, which falls back on bytes if those are among the special tokens."""
    trainer = {
        models.BPE: trainers.BpeTrainer,
        models.Unigram: trainers.UnigramTrainer,
        models.WordLevel: trainers.WordLevelTrainer,
        models.WordPiece: trainers.WordPieceTrainer,
    }[type(model)]
    t = Tokenizer(model)
    t.pre_tokenizer = splitter
    t.train_from_iterator(CORPUS, trainer(vocab_size=size, special_tokens=special, show_progress=False, **options))
    content = json.loads(t.to_str())
    content["added_tokens"] = [token for token in content["added_tokens"] if token["content"] not in BYTES]
    content["model"]["byte_fallback"] = BYTES[0] in special
    return Tokenizer.from_str(json.dumps(content))


def charsmap() -> bytes:
    """Builds a precompiled normalizer: the size of a double-array trie, the trie, and the replacements."""
    rules = {c: unicodedata.normalize("NFKC", c) for c in "ﬁ½ＡＢｃｶﾞ㍿™ﷺⅫ²…\u00a0\u3000"}
    rules |= {"e\u0301": "é", "a\u0300": "à", "\x01": "", "\x7f": "", "\u200b": "", "\n": " ", "\t": " ", "\r": " "}
    root: dict[int, Any] = {}
    replacements = b""
    for old, new in rules.items():
        node = root
        for byte in old.encode():
            node = node.setdefault(byte, {})
        node[0] = len(replacements)
        replacements += new.encode() + b"\0"
    units, bases = {0: 0}, set()

    def place(at: int, children: dict[int, Any]) -> None:
        base = next(b for b in count(256) if b not in bases and all(b ^ label not in units for label in children))
        bases.add(base)
        units[at] |= (at ^ base) << 10 | (0 in children) << 8
        units.update({base ^ label: label or child | 1 << 31 for label, child in children.items()})
        for label in children.keys() - {0}:
            place(base ^ label, children[label])

    place(0, root)
    size = (max(units) | 255) + 1
    return struct.pack(f"<{size + 1}I", 4 * size, *(units.get(i, 1 << 31) for i in range(size))) + replacements


RAW = p.ByteLevel(False, use_regex=False)
PIECES = train(models.WordPiece(), p.BertPreTokenizer(), 520, BERT)
BYTE = train(models.BPE(), RAW, 380, TURNS, initial_alphabet=p.ByteLevel.alphabet())
BYTE.decoder = d.ByteLevel()
LLAMA = train(models.BPE(), p.Metaspace(), 600, ROBERTA + BYTES)
UNIGRAM = train(models.Unigram(), p.Metaspace(), 300, ROBERTA, unk_token="<unk>")
UNIGRAM.decoder = d.Metaspace()
PRECOMPILED = n.Precompiled(charsmap())
TEMPLATE = post.TemplateProcessing(
    "<|start|>:1 $A:2", "$B:0 two:3 $A:1", [("<|start|>", 1), {"id": "two", "ids": [0, 1], "tokens": TURNS}]
)
ADDED = (
    AddedToken("<Left>", lstrip=True), AddedToken("<right>", rstrip=True, normalized=False), AddedToken("Ça"),
    AddedToken("the", single_word=True), AddedToken("<Left>>", special=True), AddedToken("\n\n"),
)  # fmt: skip


def files(base: Tokenizer, added: tuple[AddedToken, ...] = (), **parts: Any) -> Files:
    """Returns a folder with a changed copy of a tokenizer. A part named model changes the model's settings."""
    t = Tokenizer.from_str(base.to_str())
    settings = parts.pop("model", {})
    for name, part in parts.items():
        setattr(t, name, part)
    t.add_tokens(list(added))
    content = json.loads(t.to_str())
    content["model"] |= settings
    return {"tokenizer.json": content, "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast"}}


def configured(folder: Files, name: str | None, model_type: str | None = None, **settings: Any) -> Files:
    config = {"tokenizer_config.json": ({"tokenizer_class": name} if name else {}) | settings}
    return folder | config | ({"config.json": {"model_type": model_type}} if model_type else {})


def steps() -> Named:
    # Each byte has a token here, so the ids show all that a normalizer or a pre-tokenizer does.
    for i, normalizer in enumerate([
        n.NFC(), n.NFD(), n.NFKC(), n.Sequence([n.NFKD(), n.StripAccents(), n.Lowercase()]), n.Nmt(), PRECOMPILED,
        n.BertNormalizer(), n.BertNormalizer(False, False, True, False), n.Strip(), n.Strip(left=False), n.ByteLevel(),
        n.Sequence([n.Prepend("▁é"), n.Replace(" ", "▁"), n.Replace(Regex(r"\s+|(?<=a)"), "<>"), n.Replace("e", "")]),
    ]):  # fmt: skip
        yield f"normalizer-{i}", files(BYTE, normalizer=normalizer)
    behaviors = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
    for i, splitter in enumerate([
        p.BertPreTokenizer(), p.Whitespace(), p.WhitespaceSplit(), p.Digits(True), p.Digits(False), p.UnicodeScripts(),
        p.CharDelimiterSplit("e"), p.FixedLength(3), p.Metaspace("_", "never"), p.Split(" ", "merged_with_next"),
        p.Sequence([p.Punctuation(), p.Metaspace("_", "first")]),
        *(p.Punctuation(behavior) for behavior in behaviors),
        *(p.Split(Regex(r"\s|e*"), behavior, invert=True) for behavior in behaviors),
        *(p.Split(Regex(pattern), "isolated") for pattern in PATTERNS),
    ]):  # fmt: skip
        # The space before each piece shows where it begins.
        yield f"splitter-{i}", files(BYTE, pre_tokenizer=p.Sequence([splitter, p.ByteLevel(True, use_regex=False)]))
    fused = [d.Replace("▁", " "), d.ByteFallback(), d.Fuse()]
    for i, decoders in enumerate([
        [*fused, d.Strip(" ", 2), d.Replace("e a", "E")], [d.Strip("▁", 1), d.CTC("<pad>", "e")],
        [*fused, d.Replace(Regex(" +"), "_"), d.Metaspace("_", "never")], [d.WordPiece("▁", False)],
    ]):  # fmt: skip
        yield f"decoder-{i}", files(LLAMA, decoder=d.Sequence(decoders))


def settings() -> Named:
    framed = post.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    yield "wordpiece", files(PIECES, post_processor=framed, model={"max_input_chars_per_word": 7})
    yield "wordlevel", files(train(models.WordLevel(), p.Whitespace(), 99, ["<unk>"]))
    affixes = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    affixed = train(models.BPE(), p.WhitespaceSplit(), 480, ["<unk>"], **affixes)
    yield "affixes", files(affixed, decoder=d.BPEDecoder(), model={"unk_token": "<unk>"})
    yield "fused", files(LLAMA, model={"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": False})
    yield "dropped", files(LLAMA, model={"byte_fallback": False})
    yield "whole-words", files(BYTE, pre_tokenizer=p.ByteLevel(), model={"ignore_merges": True, "merges": []})
    both = post.Sequence([post.ByteLevel(), TEMPLATE])
    yield "template", files(BYTE, pre_tokenizer=p.ByteLevel(), post_processor=both)
    yield "unigram", files(UNIGRAM, normalizer=n.NFKC(), post_processor=post.RobertaProcessing(("</s>", 2), ("<s>", 0)))
    spelled = train(models.Unigram(), p.Metaspace("▁", "first", False), 550, ROBERTA + BYTES, unk_token="<unk>")
    yield "unigram-bytes", files(spelled, normalizer=PRECOMPILED)

    many = files(BYTE, ADDED, normalizer=n.Lowercase(), post_processor=post.ByteLevel())
    yield "added", many
    yield "split-special", configured(many, "TokenizersBackend", split_special_tokens=True, truncation_side="left")
    yield "added-again", configured(
        many, None, "llama", eos_token="the", image_token="<image>", extra_special_tokens=["<x>"], add_bos_token=True,
        bos_token="<b>", added_tokens_decoder={"0": {"content": "<|end|>", "rstrip": True}, "999": {"content": "<y>"}},
    )  # fmt: skip

    oldest = files(BYTE)
    content = oldest["tokenizer.json"]
    content["model"] = {"vocab": BYTE.get_vocab(), "merges": [" ".join(pair) for pair in content["model"]["merges"]]}
    content["truncation"] = {"max_length": 9, "strategy": "OnlyFirst", "stride": 0, "direction": "Left"}
    content["padding"] = {"strategy": {"Fixed": 9}, "direction": "Left", "pad_id": 0, "pad_type_id": 0}
    content["padding"]["pad_token"] = "<p>"
    yield "oldest", oldest
    old = {"vocab.json": BYTE.get_vocab(), "merges.txt": "\n".join(["#version: 0.2", *content["model"]["merges"]])}
    yield "merges-txt", configured(old, None, "gpt2", add_bos_token=True, add_eos_token=True)
    vocabulary = sorted(PIECES.get_vocab(), key=PIECES.token_to_id)
    roles = {"mask_token": {"content": "<own>", "lstrip": True}, "additional_special_tokens": ["<z>"]}
    old = {"vocab.txt": "\r\n".join(vocabulary), "special_tokens_map.json": roles}
    old["added_tokens.json"] = {"<new>": len(vocabulary), "<own>": len(vocabulary) + 1}
    yield "vocab-txt", configured(old, None, "distilbert")


def classes() -> Named:
    bert = files(PIECES, normalizer=n.BertNormalizer(), decoder=d.WordPiece())
    yield "bert", configured(bert, "BertTokenizer", model_max_length=64)
    yield "bert-cased", configured(bert, None, "bert", do_lower_case=False, clean_up_tokenization_spaces=True)
    yield "distilbert", configured(bert, "DistilBertTokenizerFast", strip_accents=False, tokenize_chinese_chars=False)
    yield "mpnet", configured(bert, None, "mpnet")
    digits = files(BYTE, ADDED, pre_tokenizer=p.Sequence([p.Digits(True), RAW]), post_processor=TEMPLATE)
    yield "gpt2", configured(digits, "GPT2Tokenizer", "llama", add_prefix_space=True, chat_template=CHAT)
    yield "roberta", configured(digits, None, "roberta", add_prefix_space=True)
    yield "qwen2", configured(digits, "LlamaTokenizerFast", "qwen2", eos_token="<Left>", unk_token=None)
    yield "qwen3", configured(digits, "PreTrainedTokenizerFast", "qwen3")
    yield "mistral", configured(digits, "LlamaTokenizer", "mistral")
    yield "chat", configured(files(BYTE), "Qwen2Tokenizer", eos_token="<|end|>") | {"chat_template.jinja": CHAT}
    begun = files(LLAMA, post_processor=post.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", [("<s>", 0)]))
    listed = [{"name": "default", "template": "{{ bos_token }}" + CHAT}]
    yield "llama", configured(begun, "LlamaTokenizer", chat_template=listed)
    yield "llama-legacy", configured(begun, "LlamaTokenizerFast", legacy=True, clean_up_tokenization_spaces=True)
    yield "llama-bare", configured(begun, "LlamaTokenizer", add_prefix_space=False)
    yield "gemma", configured(begun, None, "gemma2")
    sentences = files(UNIGRAM, normalizer=n.Sequence([PRECOMPILED, n.Lowercase()]))
    yield "xlm-roberta", configured(sentences, None, "xlm-roberta")
    yield "t5", configured(sentences, "T5Tokenizer", extra_ids=3)


def write(folder: Path, contents: Files) -> dict[str, str]:
    folder.mkdir(parents=True, exist_ok=True)
    compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    texts = {name: c if isinstance(c, str) else compact(c) for name, c in contents.items()}
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())
    return texts


def main() -> None:
    hf.logging.set_verbosity_error()
    tokenizers = [*steps(), *settings(), *classes()]
    if sys.argv[1:]:
        for name, contents in tokenizers:
            write(Path(sys.argv[1], name), contents)
        return
    here, lines = Path(__file__).parent, []
    with tempfile.TemporaryDirectory() as scratch:
        for name, contents in tokenizers:
            texts = write(Path(scratch, name), contents)
            first, *rest = results.cases(Path(scratch, name), 24)
            lines += [first | {"folder": name, "files": texts}, *rest]
            if name in ("bert", "chat"):
                write(here / name, contents)
    text = "".join(json.dumps(line, ensure_ascii=False, separators=(",", ":")) + "\n" for line in lines)
    (here / "results.jsonl.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main()
