"""What llama.cpp's formats lose on SmolLM2-135M, as its own programs measure it."""

from __future__ import annotations

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import gguf
import torch
import transformers as hf
from language_model import CALIBRATION_TEXTS, LENGTH, SCORED_TEXTS, Loss, pretrained, texts
from make_workloads import SMOLLM

FORMATS = ("Q4_0", "Q4_K_M")


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=True)
    return done.stdout + done.stderr


def add_tokenizer(writer: gguf.GGUFWriter) -> None:
    tokenizer = hf.AutoTokenizer.from_pretrained(SMOLLM)
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.NORMAL] * len(tokens))
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)


def convert(path: Path) -> None:
    """conda-forge's package leaves out llama.cpp's own converter."""
    model = pretrained(SMOLLM)
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    add_tokenizer(writer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weight = parameter.detach()
        # llama.cpp rotates neighbouring features of a head, and transformers its two halves.
        if "q_proj" in name or "k_proj" in name:
            weight = (
                weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        writer.add_tensor(names.get_name(name, [".weight"]), weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def as_file(pieces: torch.Tensor, path: Path) -> Path:
    # llama.cpp drops a last line break, and would then be a token short.
    path.write_text(hf.AutoTokenizer.from_pretrained(SMOLLM).decode(pieces.flatten()) + " End.")
    return path


def figure(label: str, output: str) -> float:
    found = re.search(re.escape(label) + r" *[:=] *([\d.]+)", output)
    if found is None:
        raise RuntimeError(f"llama.cpp printed no {label}: {output[-500:]}")
    return float(found[1])


def losses(folder: Path, float_perplexity: float) -> Iterator[tuple[str, Path, Loss]]:
    """Each format, plain and calibrated. llama.cpp scores the second half of each text."""
    floats, logits, imatrix = (folder / name for name in ("f32.gguf", "f32.logits", "imatrix.gguf"))
    convert(floats)
    pieces = ("-c", str(LENGTH))
    scored = as_file(texts()[-SCORED_TEXTS:], folder / "scored.txt")
    base = (*pieces, "-f", scored, "--kl-divergence-base", logits)
    exact = figure("PPL", run("llama-perplexity", "-m", floats, *base))
    if abs(exact / float_perplexity - 1) > 0.005:
        raise RuntimeError(f"in floats llama.cpp gives {exact}, and PyTorch {float_perplexity}")
    calibrating = as_file(texts()[:CALIBRATION_TEXTS], folder / "calibration.txt")
    run("llama-imatrix", "-m", floats, *pieces, "-f", calibrating, "-o", imatrix)
    for name in FORMATS:
        for remark, flags in [
            ("", []),
            (" with an importance matrix", ["--imatrix", str(imatrix)]),
        ]:
            path = folder / f"{name}.gguf"
            run("llama-quantize", *flags, floats, path, name)
            output = run("llama-perplexity", "-m", path, *base, "--kl-divergence")
            own, kl, top1 = (
                figure(x, output) for x in ("Mean PPL(Q)", "Mean    KLD", "Same top p")
            )
            yield f"llama.cpp's {name}{remark}", path, Loss(own, own / exact - 1, kl, top1 / 100)
