# ruff: noqa: SIM905
"""Prints what AutoTokenizer makes of generated texts, as JSON Lines for the Go tests.

    python results.py COUNT FOLDER...

A line with "folder" begins each tokenizer's cases.
"""

import json
import random
import sys
import unicodedata
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import transformers as hf

Case = dict[str, Any]

WORDS = """the a of to and order parcel where is my has not arrived yet thanks do does it works Hello World they're
I'LL don't it's we've HE'D I'm 'ſ n't tokenizer unbelievably running 2024 3.14159 1,000,000 x_1 a-b e@host.test #tag
Ça déjà vu naïve Straße STRASSE ẞ İstanbul ıI Ǆǅǆ tiếng Việt ΟΔΟΣ ὀδός привет мир Ёлка שָׁלוֹם مَرْحَبًا ١٢٣
नमस्ते क़्ष বাংলা தமிழ் สวัสดี น้ำ 東京タワー に行く 你好，世界。 한국어 ﬁn ½ ＡＢｃ ｶﾞ ㍿ ™ ﷺ Ⅻ ² …
“quoted” — € 👩‍👩‍👧 🙂 👍🏽 🇯🇵 1️⃣ ▁ ##ing Ġ <0x41> </w>""".split()
SPACES = [" "] * 30 + ["", "", "", "  ", "   ", "\n", "\n\n", "\t", "\r\n", " \n ", "\u00a0", "\u3000", "\u2009"]
ODD = "\0\x01\x0b\x0c\x1c\x7f\x85\xad\u034f\u0600\u180e\u200b\u200c\u200d\u200e\u2028\u202f\ufe0f\ufeff\ufffd\ue000"
SCRIPTS = [
    (0x20, 0x7E), (0x20, 0x7E), (0x80, 0x24F), (0x250, 0x36F), (0x370, 0x3FF), (0x400, 0x52F), (0x530, 0x5FF),
    (0x600, 0x8FF), (0x900, 0x97F), (0x980, 0xDFF), (0xE00, 0xFFF), (0x1000, 0x10FF), (0x1100, 0x11FF),
    (0x1200, 0x1DFF), (0x1E00, 0x1FFF), (0x2000, 0x2BFF), (0x2C00, 0x2FFF), (0x3000, 0x33FF), (0x4E00, 0x9FFF),
    (0xA000, 0xABFF), (0xAC00, 0xD7FF), (0xF900, 0xFFFF), (0x10000, 0x11FFF), (0x16000, 0x1EFFF), (0x1F000, 0x1FAFF),
    (0x20000, 0x323AF), (0xE0000, 0xE01EF), (0xE000, 0x10FFFF),
]  # fmt: skip
MARKS = [chr(c) for c in range(0x20000) if unicodedata.category(chr(c))[0] == "M"]


def fragment(rng: random.Random, known: list[str], added: list[str]) -> str:
    kind = rng.random()
    if kind < 0.30:
        return rng.choice(WORDS)
    if kind < 0.50:
        return "".join(rng.choices(known, k=rng.randint(1, 3)))
    if kind < 0.72:
        first, last = rng.choice(SCRIPTS)
        return "".join(chr(rng.randint(first, last)) for _ in range(rng.randint(1, 6)))
    if kind < 0.78:
        marks = MARKS if rng.random() < 0.5 else MARKS[:70]
        return rng.choice(WORDS) + "".join(rng.choices(marks, k=rng.choice([1, 1, 1, 2, 2, 3, 4, 35])))
    if kind < 0.82:
        return unicodedata.normalize("NFD", rng.choice(rng.choice([WORDS, known])))
    if kind < 0.88:
        return rng.choice(ODD)
    if kind < 0.94:
        token = rng.choice(added)
        return rng.choice([token, token, token, token.upper(), token.lower(), token[:-1]])
    if kind < 0.98:
        return rng.choice(".,!?'-=") * rng.randint(1, 4)
    return rng.choice("xa0. \né東") * rng.choice([7, 30, 99, 100, 101])


def text(rng: random.Random, known: list[str], added: list[str]) -> str:
    parts = [rng.choice(SPACES) + fragment(rng, known, added) for _ in range(rng.randint(0, 10))]
    whole = "".join(parts) + (rng.choice(SPACES) if rng.random() < 0.2 else "")
    return whole.lstrip(" ") if rng.random() < 0.8 else whole


def encoded(tokenizer: hf.TokenizersBackend, texts: list[str], length: int, bare: bool) -> Case:
    e = tokenizer(
        *([t] for t in texts),
        add_special_tokens=not bare,
        truncation=length > 0,
        max_length=length or None,
        return_offsets_mapping=True,
        return_token_type_ids=True,
        verbose=False,
    ).encodings[0]
    # Python counts characters, and Go bytes.
    at = [[0, *accumulate(len(c.encode()) for c in t)] for t in texts]
    offsets = [at[owner or 0][i] for owner, span in zip(e.sequence_ids, e.offsets) for i in span]
    case = {"texts": texts, "length": length, "bare": bare, "cut": bool(e.overflowing)}
    return case | {"ids": e.ids, "types": e.type_ids, "offsets": offsets}


def decoded(tokenizer: hf.TokenizersBackend, ids: list[int], special: bool) -> Case:
    return {"ids": ids, "special": special, "decoded": tokenizer.decode(ids, skip_special_tokens=not special)}


def cases(folder: Path, count: int) -> Iterator[Case]:
    tokenizer = hf.AutoTokenizer.from_pretrained(folder, local_files_only=True)
    rng = random.Random(folder.name)
    size = max(tokenizer.get_vocab().values()) + 1
    known = [tokenizer.decode([i]) for i in rng.choices(range(size), k=min(size, 30_000))]
    added = sorted(tokenizer.get_added_vocab()) or ["[SEP]"]
    yield {
        "folder": str(folder),
        "size": size,
        "roles": {role: tokenizer.convert_tokens_to_ids(t) for role, t in tokenizer.special_tokens_map.items()},
        "maxLength": tokenizer.model_max_length if tokenizer.model_max_length < 1e9 else 0,
        "usesTypes": "token_type_ids" in tokenizer.model_input_names,
    }
    for i in range(count):
        texts = [text(rng, known, added) for _ in range(2 if i % 5 == 1 else 1)]
        case = encoded(tokenizer, texts, rng.randint(8, 40) if i % 3 == 1 else 0, i % 7 == 2)
        yield case | decoded(tokenizer, case["ids"], i % 2 == 0)
        if i % 8 == 0:
            yield decoded(tokenizer, rng.choices(range(size), k=8), i % 16 == 0)
        if i % 8 == 0 and tokenizer.chat_template:
            roles = ["system", "user", "assistant", "user", "assistant"][rng.randint(0, 1) : rng.randint(2, 5)]
            chat = [{"role": role, "content": text(rng, known, added)} for role in roles]
            ids = tokenizer.apply_chat_template(chat, add_generation_prompt=roles[-1] == "user")["input_ids"]
            yield {"chat": chat, "ids": ids}
    # A long comparison also has every character of the planes in use, by itself and after a letter.
    if count >= 10_000:
        for first in [*range(0, 0xD800, 64), *range(0xE000, 0x34000, 64), *range(0xE0000, 0xE0200, 64)]:
            yield encoded(tokenizer, ["".join(f"{chr(c)} e{chr(c)} " for c in range(first, first + 64))], 0, False)


if __name__ == "__main__":
    hf.logging.set_verbosity_error()
    for name in sys.argv[2:]:
        for line in cases(Path(name), int(sys.argv[1])):
            print(json.dumps(line))
