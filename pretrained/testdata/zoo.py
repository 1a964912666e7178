"""Writes very small models with random weights, for each architecture and each setting that changes the results.

Usage, in this folder: zoo.py [NAME...]
zoo/NAME is as the Python libraries save it. Its expected.json has the results that reference.py describes. A model
with a head also has rate and losses there: four steps of SGD, on the first 7 rows, the last 4, and both again. For a
classifier of texts the rows are those of rows.csv, and for a decoder its texts. One of images takes all the images in
each step, and their classes are 0, 1, 2 and so on.
"""

import csv
import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import peft
import reference
import tokenizers_zoo as words
import torch
import transformers as hf
from PIL import Image
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer

ROWS = [("Works well, and it came a day early.", 1), ("The cable frayed within a week.", 0), ("Good.", 1),
        ("I sent it back, since it would not charge.", 0), ("The sound is clear even on a train.", 1),
        ("Too heavy", 0), ("It has survived two falls <pad> and a [PAD] wash.", 1), ("No manual, no help.", 0),
        ("My whole family uses these now.", 1), ("The screen<|end|> scratches at a touch.", 0), ("Worth it!", 1)]
SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 24}
STILL = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
ENCODER = SMALL | STILL | {"vocab_size": words.SIZE, "max_position_embeddings": 66}
# The vocabulary is larger than the tokenizer's.
DECODER = SMALL | {"vocab_size": words.SIZE + 8, "num_key_value_heads": 2, "bos_token_id": None, "eos_token_id": 0,
                   "max_position_embeddings": 512}
GPT2 = {"vocab_size": words.SIZE, "n_embd": 16, "n_layer": 2, "n_head": 4, "n_positions": 128, "bos_token_id": 0,
        "eos_token_id": 0, "resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
DISTIL = {"vocab_size": words.SIZE, "dim": 16, "n_layers": 2, "n_heads": 4, "hidden_dim": 24, "dropout": 0.0,
          "attention_dropout": 0.0, "seq_classif_dropout": 0.0, "max_position_embeddings": 66}
CLASSES = {"id2label": {0: "bad", 1: "good"}, "label2id": {"bad": 0, "good": 1}}
RESNET = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [2, 1], "num_labels": 5}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
          "original_max_position_embeddings": 64}
Step = Callable[[Path], None]


def shake(model: torch.nn.Module) -> None:
    """Moves the norms and biases off their start, and makes attention sharp enough to show wrong positions."""
    for name, x in [*model.named_parameters(), *model.named_buffers()]:
        if "running_" in name or x.requires_grad:
            x.data += 0.3 * (torch.rand_like(x) if "running_var" in name else torch.randn_like(x))


def model(kind: type, config: hf.PretrainedConfig, inputs: Any, length: int = 64, dtype: torch.dtype = torch.float32,
          shard: str = "1GB") -> Step:
    def write(folder: Path) -> None:
        made = kind.from_config(config)
        shake(made)
        made.to(dtype).save_pretrained(folder, max_shard_size=shard)
        if isinstance(inputs, words.Words):
            inputs.model_max_length = length
        inputs.save_pretrained(folder)

    return write


def classifier(config: hf.PretrainedConfig, tokenizer: words.Words) -> Step:
    return model(hf.AutoModelForSequenceClassification, config, tokenizer)


def decoder(config: hf.PretrainedConfig, **options: Any) -> Step:
    return model(hf.AutoModelForCausalLM, config, words.chat(), config.max_position_embeddings, **options)


def vision(config: hf.PretrainedConfig, processor: hf.BaseImageProcessor) -> Step:
    return model(hf.AutoModelForImageClassification, config, processor)


def edit(file: str, **changes: Any) -> Step:
    """None removes a setting."""
    def write(folder: Path) -> None:
        settings = reference.read_json(folder / file) | changes
        (folder / file).parent.mkdir(exist_ok=True)
        reference.write_json(folder / file, {k: v for k, v in settings.items() if v is not None or k not in changes})

    return write


def tensors(change: Callable[[dict[str, torch.Tensor]], dict[str, torch.Tensor]]) -> Step:
    def write(folder: Path) -> None:
        changed = {k: v.clone() for k, v in change(load_file(folder / "model.safetensors")).items()}
        save_file(changed, folder / "model.safetensors", {"format": "pt"})

    return write


def modules(modes: list[str], *rest: str, length: int = 48, lowercase: bool = False) -> Step:
    def write(folder: Path) -> None:
        kinds, width = ["Transformer", "Pooling", *rest], 16 * len(modes)
        reference.write_json(folder / "modules.json", [
            {"idx": i, "name": str(i), "path": f"{i}_{kind}" * (i > 0), "type": f"sentence_transformers.models.{kind}"}
            for i, kind in enumerate(kinds)])
        edit("sentence_bert_config.json", max_seq_length=length, do_lower_case=lowercase)(folder)
        edit("1_Pooling/config.json", word_embedding_dimension=16, **{f"pooling_mode_{m}": True for m in modes})(folder)
        for i in (i for i, kind in enumerate(kinds) if kind == "Dense"):
            activation = "torch.nn.modules." + ("activation.Tanh" if i == 2 else "linear.Identity")
            edit(f"{i}_Dense/config.json", in_features=width, out_features=10, bias=i == 2,
                 activation_function=activation)(folder)
            weights = {"linear.weight": 0.1 * torch.randn(10, width)}
            weights |= {"linear.bias": torch.randn(10)} if i == 2 else {}
            save_file(weights, folder / f"{i}_Dense/model.safetensors")
            width = 10

    return write


def save_again(folder: Path) -> None:
    """Gives the files the form that sentence-transformers writes today."""
    SentenceTransformer(str(folder), device="cpu").save(str(folder), create_model_card=False)


def adapter(base: str, **settings: Any) -> Step:
    def write(folder: Path) -> None:
        config = peft.LoraConfig(init_lora_weights=False, **settings)
        kind = reference.kind_of(Path("zoo", base), config.task_type or "Classification")
        made = peft.get_peft_model(reference.load_whole(kind, f"zoo/{base}", strict=False), config)
        shake(made)
        made.save_pretrained(folder)
        (folder / "README.md").unlink()
        for file in [*Path("zoo", base).glob("tokenizer*"), *Path("zoo", base).glob("preprocessor*")]:
            shutil.copy(file, folder)

    return write


def old_names(state: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    renamed = {k.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): v for k, v in state.items()}
    return renamed | {"bert.embeddings.position_ids": torch.arange(66)[None]}


def zoo() -> dict[str, list[Step]]:
    bert, every = hf.BertConfig(**ENCODER), ["cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens",
                                             "weightedmean_tokens", "lasttoken"]
    prompts = edit("config_sentence_transformers.json", prompts={"query": "Query: ", "document": "Passage: "},
                   default_prompt_name="document")
    window = {"use_sliding_window": True, "sliding_window": 7, "max_window_layers": 1}
    return {
        "bert-embedder": [model(hf.AutoModel, bert, words.wordpiece()), modules(["mean_tokens"], "Normalize")],
        "bert-modules": [model(hf.AutoModel, bert, words.wordpiece(lowercase=False)), prompts,
                         modules(every, "Dense", "Dense", "Normalize", lowercase=True)],
        "bert-masked": [model(hf.AutoModelForMaskedLM, bert, words.wordpiece()), tensors(old_names)],
        "bert-classifier": [classifier(hf.BertConfig(**ENCODER, **CLASSES), words.wordpiece())],
        "bert-ranker": [classifier(hf.BertConfig(**ENCODER, num_labels=1, hidden_act="gelu_new", layer_norm_eps=0.01),
                                   words.wordpiece())],
        "distilbert-classifier": [classifier(hf.DistilBertConfig(**DISTIL, **CLASSES), words.wordpiece(types=False))],
        "roberta-embedder": [model(hf.AutoModel, hf.RobertaConfig(**ENCODER, type_vocab_size=1), words.roberta()),
                             modules(["cls_token", "max_tokens"], "Dense"), save_again],
        "xlm-roberta-classifier": [classifier(hf.XLMRobertaConfig(**ENCODER, **CLASSES), words.unigram())],
        "mpnet-embedder": [model(hf.AutoModel, hf.MPNetConfig(**ENCODER | {"max_position_embeddings": 160}),
                                 words.roberta()), modules(["mean_tokens"], "Normalize", length=158)],
        "mpnet-classifier": [classifier(hf.MPNetConfig(**ENCODER, **CLASSES, hidden_act="relu"), words.roberta())],
        "gpt2": [decoder(hf.GPT2Config(**GPT2)), tensors(lambda state: {"h.0.attn.bias": torch.ones(1, 1, 4, 4)} | {
            k.removeprefix("transformer."): v for k, v in state.items()})],
        "gpt2-scaled": [decoder(hf.GPT2Config(**GPT2, scale_attn_weights=False, scale_attn_by_inverse_layer_idx=True,
                                              n_inner=20, tie_word_embeddings=False), dtype=torch.float16)],
        "llama": [decoder(hf.LlamaConfig(**DECODER), dtype=torch.bfloat16, shard="15KB")],
        "llama-3": [decoder(hf.LlamaConfig(**DECODER, head_dim=16, tie_word_embeddings=True, pad_token_id=0)),
                    edit("config.json", rope_parameters=None, rope_scaling=LLAMA3, rope_theta=500.0),
                    tensors(lambda state: state | {"lm_head.weight": state["model.embed_tokens.weight"]})],
        "llama-biased": [decoder(hf.LlamaConfig(**DECODER, attention_bias=True, mlp_bias=True, rope_parameters={
            "rope_type": "linear", "factor": 3.0, "rope_theta": 100.0})),
                         edit("config.json", tie_word_embeddings=True)],  # but the file has two different weights
        "llama-classifier": [classifier(hf.LlamaConfig(**DECODER, **CLASSES, pad_token_id=0), words.chat())],
        "qwen2": [decoder(hf.Qwen2Config(**DECODER, **window))],
        "qwen3": [decoder(hf.Qwen3Config(**DECODER, head_dim=16, tie_word_embeddings=True, rope_parameters={
            "rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128, "rope_theta": 1000.0}))],
        "qwen3-embedder": [decoder(hf.Qwen3Config(**DECODER, head_dim=8, tie_word_embeddings=True)), prompts,
                           modules(["lasttoken"], "Normalize")],
        "vit": [vision(hf.ViTConfig(**SMALL, image_size=32, patch_size=8, num_labels=5),
                       hf.ViTImageProcessorPil(size={"height": 32, "width": 32}))],
        "vit-cropped": [vision(hf.ViTConfig(**SMALL, image_size=(16, 24), patch_size=(4, 8), qkv_bias=False,
                                            num_labels=5),
                               hf.DeiTImageProcessorPil(size={"height": 21, "width": 21}, resample=1,
                                                        crop_size={"height": 16, "width": 24}))],
        "resnet": [vision(hf.ResNetConfig(**RESNET), hf.ConvNextImageProcessorPil(
            size={"shortest_edge": 32}, image_mean=[0.485, 0.456, 0.406], image_std=[0.229, 0.224, 0.225]))],
        "resnet-basic": [vision(hf.ResNetConfig(**RESNET, layer_type="basic", hidden_act="silu",
                                                downsample_in_first_stage=True),
                                hf.ViTImageProcessorPil(size={"height": 40, "width": 33}, do_normalize=False))],
        "resnet-early": [vision(hf.ResNetConfig(**RESNET, downsample_in_bottleneck=True, hidden_act="gelu"),
                                hf.ViTImageProcessorPil(size={"height": 32, "width": 32}, resample=0))],
        "llama-lora": [adapter("llama-3", task_type="CAUSAL_LM", r=4, lora_alpha=3, use_rslora=True,
                               target_modules=["q_proj", "v_proj", "down_proj"], modules_to_save=["input_layernorm"],
                               rank_pattern={"v_proj": 2}, alpha_pattern={r"layers\.1\..*proj": 1, "q_proj": 2})],
        "gpt2-lora": [adapter("gpt2", task_type="CAUSAL_LM", r=2, lora_alpha=1, target_modules="all-linear")],
        "bert-lora": [adapter("bert-embedder", task_type="SEQ_CLS", r=2, lora_alpha=1, target_modules="all-linear")],
        "vit-lora": [adapter("vit", r=2, lora_alpha=1, target_modules=["q_proj", "fc2"],
                             modules_to_save=["classifier"])],
    }


def train(folder: Path) -> reference.Results:
    trained, kind = reference.load(folder)
    if kind is hf.AutoModel:
        return {}
    if isinstance(trained, peft.PeftModel):
        trained.set_adapter("default")  # which makes it trainable
    texts, labels = [text for text, _ in ROWS], torch.tensor([label for _, label in ROWS])
    if kind is hf.AutoModelForSequenceClassification and trained.config.num_labels == 2:
        with open(folder / "rows.csv", "w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *((t, trained.config.id2label[y]) for t, y in ROWS)])

    def inputs(rows: slice) -> dict[str, torch.Tensor]:
        if kind is hf.AutoModelForImageClassification:
            pixels = reference.pixels_of(folder)
            return {"pixel_values": pixels, "labels": torch.arange(len(pixels))}
        tokenizer = hf.AutoTokenizer.from_pretrained(folder)
        batch = dict(tokenizer(texts[rows], padding=True, truncation=True, return_tensors="pt"))
        if kind is hf.AutoModelForCausalLM:
            return batch | {"labels": batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)}
        return batch | {"labels": labels[rows].float() if trained.config.num_labels == 1 else labels[rows]}

    rate, losses = 0.0, []
    for rows in [slice(0, 7), slice(7, 11)] * 2:
        trained.train().zero_grad()
        loss = trained(**inputs(rows)).loss
        loss.backward()
        losses.append(loss.item())
        rate = rate or 0.05 / sum(w.grad.square().sum().item() for w in trained.parameters() if w.grad is not None)
        torch.optim.SGD(trained.parameters(), rate).step()
    return {"rate": rate, "losses": losses, "rows": texts, "labels": labels.tolist()}


def write_images() -> None:
    """Also writes what Pillow makes of the first with each of its filters."""
    Path("images/resized").mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for i, (size, mode) in enumerate([((61, 37), "RGB"), ((29, 50), "RGBA"), ((20, 20), "L")]):
        coarse = Image.fromarray(rng.integers(0, 256, (9, 11, 4), "u1")).resize(size, Image.Resampling.NEAREST)
        coarse.convert(mode).save(f"images/{i}.png")
    for number in range(6):
        reference.images()[0].resize((23, 45), number).save(f"images/resized/{number}.png")


if __name__ == "__main__":
    hf.logging.disable_progress_bar()
    hf.logging.set_verbosity_error()
    write_images()
    for name, steps in zoo().items():
        if name in (sys.argv[1:] or [name]):
            torch.manual_seed(0)
            folder = Path("zoo", name)
            shutil.rmtree(folder, ignore_errors=True)
            for step in steps:
                step(folder)
            for file in folder.glob("tokenizer.json"):
                file.write_text(json.dumps(json.loads(file.read_text()), ensure_ascii=False, separators=(",", ":")))
            reference.write_json(folder / "expected.json", reference.results(folder) | train(folder))
