"""Models with their real weights. With `-s`, it prints the manual's table on folding."""

import pytest
import referee
import torch
from executorch.exir.passes.constant_prop_pass import constant_prop_pass
from helpers import assert_same, export, rewrite
from pretrained import MODELS


def figures(path):
    return len(list(referee.calls(torch.export.load(path)))), referee.stored_bytes(path)


@pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
@pytest.mark.parametrize("name", MODELS)
def test_no_more_calls_or_bytes_than_executorch_leaves(name, core, tmp_path):
    module, args, options, more = MODELS[name]()
    source = export(module, *args, core=core, **options)
    result = rewrite(source, "--check")
    assert_same(source, result, *args, more=more)
    before, ours = figures(source), figures(result)
    try:
        torch.export.save(constant_prop_pass(torch.export.load(source)), "theirs.pt2")
        theirs = figures("theirs.pt2")
    except Exception as error:
        print(f"\nconstant_prop_pass fails: {error!r}"[:200])
        theirs = None
    cells = [
        f"{entry[0]:,} | {entry[1]:,}" if entry else "fails | fails"
        for entry in (before, ours, theirs)
    ]
    print(f"\n| {name} | {'Core' if core else 'training'} | {' | '.join(cells)} |")
    if theirs and ours[1] > theirs[1]:
        # It spent some of its budget on folds that ExecuTorch does not make.
        ours = figures(rewrite(source, "--max-growth", "0"))
        print(f"| | `--max-growth 0` | | | {ours[0]:,} | {ours[1]:,} | | |")
    for path in tmp_path.glob("*.pt2"):
        path.unlink()
    # ExecuTorch's pass folds `dequantize` too, and so turns int8 weights back into floats.
    assert ours[0] <= (before if "int8" in name else theirs or before)[0]
    assert theirs is None or ours[1] <= theirs[1]
