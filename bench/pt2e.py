"""Static int8 by torchao's PT2E flow, as ExecuTorch documents it: pt2e.py IN BATCHES OUT."""

import sys
from pathlib import Path

import torch
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e


def main(source: str, folder: str, result: str) -> None:
    config = get_symmetric_quantization_config(is_per_channel=True)
    observed = prepare_pt2e(
        torch.export.load(source).module(), XNNPACKQuantizer().set_global(config)
    )
    for path in sorted(Path(folder).iterdir()):
        batch = torch.load(path)
        observed(*batch)
    torch.export.save(torch.export.export(convert_pt2e(observed), batch), result)


if __name__ == "__main__":
    with torch.no_grad():
        main(*sys.argv[1:])
