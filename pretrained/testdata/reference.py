"""Writes what transformers, sentence-transformers and PEFT compute with models' folders.

Usage: reference.py OUT FOLDER...     OUT/N.json gets the results of the Nth folder, counted from 0.
A key that is missing or unexpected in a folder is an error. The results are:
  texts, ids            awkward texts and their tokens, uncut
  sentences, pairs      the inputs of what follows; a model of images has the files in the folder images instead
  vectors               of an embedder, and under prompted those with each of its prompts
  logits, probabilities of a classifier, and pair_logits those of the pairs
  prompt, tokens        a decoder's greedy continuation; next has the first logits after the prompt, and
                        token_losses the cross-entropy of each of its tokens but the first
"""

import json
import sys
from pathlib import Path
from typing import Any

import peft
import torch
import transformers as hf
from PIL import Image
from sentence_transformers import SentenceTransformer

HERE = Path(__file__).parent
AWKWARD = ["", " ", "Hello,  world!\n\n", "Ça déjà vu İstanbul STRASSE ẞ", "e\u0301 ﬁn ½ ＡＢ", "東京タワーに行く 한국어",
           "👩‍👩‍👧 🙂\u200b", "they'RE 12345.678", "\ttab\x00\x7f\u00a0end ", "a [SEP] b </s> <mask> <|end|>c", "x" * 130]
LONG = "The parcel left the depot on Monday, and it should reach the customer before the end of the week. " * 14
SENTENCES = ["Where is my order?", "The battery lasts for two days.", "It broke AT ONCE, and nobody answers.", "ok",
             "Größe 🙂 東京", "a <pad> [PAD] in the [SEP] text<|end|>", LONG]
PAIRS = [[SENTENCES[0], LONG], [SENTENCES[1], SENTENCES[2]], ["why", "because"]]
PROMPT = "The train to the coast leaves at nine, and the one after it leaves at ten. If you miss both, then"
Results = dict[str, Any]


def read_json(file: Path) -> Results:
    return json.loads(file.read_text()) if file.exists() else {}


def load_whole(kind: type, folder: Path | str, strict: bool = True, **settings: Any) -> hf.PreTrainedModel:
    model, info = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True, **settings)
    if strict and (info["missing_keys"] or info["mismatched_keys"]):
        raise ValueError(f"{folder}: {info}")
    return model.eval()


def kind_of(folder: Path, name: str) -> type:
    images = (folder / "preprocessor_config.json").exists()
    if "Classification" in name or name == "SEQ_CLS":
        return hf.AutoModelForImageClassification if images else hf.AutoModelForSequenceClassification
    if "CausalLM" in name or "LMHead" in name or name == "CAUSAL_LM":
        return hf.AutoModel if (folder / "modules.json").exists() else hf.AutoModelForCausalLM
    return hf.AutoModel


def load(folder: Path) -> tuple[torch.nn.Module, type]:
    adapter = read_json(folder / "adapter_config.json")
    if not adapter:
        name = read_json(folder / "config.json")["architectures"][0]
        kind = kind_of(folder, name)
        return load_whole(kind, folder, strict="MaskedLM" not in name), kind
    kind = kind_of(folder, adapter.get("task_type") or adapter["auto_mapping"]["base_model_class"])
    base = load_whole(kind, adapter["base_model_name_or_path"], strict=False, revision=adapter.get("revision"),
                      ignore_mismatched_sizes=True, **read_json(folder / "labels.json"))
    model = peft.PeftModel.from_pretrained(base, folder)
    wanted, stored = peft.get_peft_model_state_dict(model), peft.load_peft_weights(str(folder))
    if wanted.keys() != stored.keys():
        raise ValueError(f"{folder}: PEFT and the file differ in {wanted.keys() ^ stored.keys()}")
    return model.eval(), kind


def logits_of(model: torch.nn.Module, tokenizer: hf.PreTrainedTokenizerBase, texts: list[list[str]]) -> torch.Tensor:
    return torch.cat([model(**tokenizer(*[[t] for t in text], truncation=True, return_tensors="pt")).logits
                      for text in texts])


def images() -> list[Image.Image]:
    return [Image.open(file).convert("RGB") for file in sorted(HERE.glob("images/*.png"))]


def pixels_of(folder: Path) -> torch.Tensor:
    return hf.AutoImageProcessor.from_pretrained(folder, backend="pil")(images(), return_tensors="pt")["pixel_values"]


def embed(folder: Path) -> Results:
    model = SentenceTransformer(str(folder), device="cpu", model_kwargs={"dtype": torch.float32})
    names = [name for name, text in model.prompts.items() if text]
    prompted = {name: model.encode(SENTENCES, prompt_name=name).tolist() for name in names}
    return {"vectors": model.encode(SENTENCES).tolist(), "prompted": prompted}


def generate(model: torch.nn.Module, tokenizer: hf.PreTrainedTokenizerBase) -> Results:
    ids = tokenizer(PROMPT, return_tensors="pt")["input_ids"]
    logits = model(input_ids=ids).logits[0]
    tokens = model.generate(input_ids=ids, attention_mask=torch.ones_like(ids), max_new_tokens=24, do_sample=False,
                            pad_token_id=0)
    losses = torch.nn.functional.cross_entropy(logits[:-1], ids[0, 1:], reduction="none")
    return {"prompt": PROMPT, "tokens": tokens[0, ids.shape[1]:].tolist(), "next": logits[-1, :64].tolist(),
            "token_losses": losses.tolist()}


@torch.no_grad()
def results(folder: Path) -> Results:
    model, kind = load(folder)
    if kind is hf.AutoModelForImageClassification:
        logits = model(pixel_values=pixels_of(folder)).logits
        return {"logits": logits.tolist(), "probabilities": logits.softmax(1).tolist()}
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    found = {"texts": AWKWARD, "ids": tokenizer(AWKWARD)["input_ids"], "sentences": SENTENCES}
    if kind is hf.AutoModel:
        return found | embed(folder)
    if kind is hf.AutoModelForCausalLM:
        return found | generate(model, tokenizer)
    logits = logits_of(model, tokenizer, [[text] for text in SENTENCES])
    return found | {"logits": logits.tolist(), "probabilities": logits.softmax(1).tolist(), "pairs": PAIRS,
                    "pair_logits": logits_of(model, tokenizer, PAIRS).tolist()}


def write_json(file: Path, value: object) -> None:
    """Seven digits are all that a float32 has."""
    short = json.loads(json.dumps(value), parse_float=lambda text: float(f"{float(text):.7g}"))
    file.write_text(json.dumps(short, ensure_ascii=False, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    hf.logging.disable_progress_bar()
    hf.logging.set_verbosity_error()
    for number, name in enumerate(sys.argv[2:]):
        write_json(Path(sys.argv[1], f"{number}.json"), results(Path(name)))
