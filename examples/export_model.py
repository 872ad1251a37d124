"""Exports a small transformer to try pt2opt on: export_model.py OUT.pt2 [--core]."""

import sys

import torch
import transformers


class Logits(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        config = transformers.LlamaConfig(
            vocab_size=1000,
            hidden_size=128,
            intermediate_size=256,
            num_hidden_layers=4,
            num_attention_heads=4,
            tie_word_embeddings=True,
            use_cache=False,
        )
        self.model = transformers.LlamaForCausalLM(config).eval()

    def forward(self, input_ids: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids).logits


if __name__ == "__main__":
    torch.manual_seed(0)
    program = torch.export.export(Logits(), (torch.randint(0, 1000, (1, 32)),))
    torch.export.save(
        program.run_decompositions() if "--core" in sys.argv else program, sys.argv[1]
    )
