"""Exports the pretrained sentence encoder of `make demo`: export_minilm.py OUT.pt2."""

import sys

import torch
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"


class Embedder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModel.from_pretrained(NAME)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.model(ids).last_hidden_state.mean(1)


if __name__ == "__main__":
    question = AutoTokenizer.from_pretrained(NAME)(
        "How do I reset my password?", return_tensors="pt"
    )
    program = torch.export.export(Embedder().eval(), (question.input_ids,))
    torch.export.save(program.run_decompositions(), sys.argv[1])
