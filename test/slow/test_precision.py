"""Both passes on precision, on real models and with ExecuTorch. `-s` prints the docs' table."""

import re

import pytest
import referee
import torch
import torchao.quantization as ao
import transformers as tf
from helpers import counts, export, read_json, rewrite, run
from lossy import cosine, cosine_of
from lowering import delegate, for_xnnpack, run_pte
from modules import net
from pretrained import MODELS, t5, text_model
from torch import nn, randn
from torch.export import Dim

FORMS = pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
WITH_FLAN = MODELS | {"flan-t5-small": lambda: t5("google/flan-t5-small")}
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(autouse=True)
def _free_the_disk(tmp_path):
    yield
    for path in tmp_path.glob("*.pt2"):
        path.unlink()


@FORMS
@pytest.mark.parametrize("name", WITH_FLAN)
@torch.no_grad()
def test_mixed_precision(name, core):
    """The texts of a batch have different lengths, so each is padded."""
    module, args, options, more = WITH_FLAN[name]()
    source = export(module, *args, core=core, **options)
    original, cells = torch.export.load(source).module(), []
    expected = [(batch, original(*batch)) for batch in (args, *more)]
    for dtype in ("float16", "bfloat16"):
        result = rewrite(source, "-p", f"mixed-precision:dtype={dtype}")
        share = referee.stored_bytes(result) / referee.stored_bytes(source)
        converted = torch.export.load(result).module()
        least = min(cosine(results, converted(*batch)) for batch, results in expected)
        cells.append(f"{share:.1%} | {least:.6f}")
        # A fifth of the int8 model is integers, which stay as they are.
        assert share <= (0.61 if "int8" in name else 0.6)
        assert least >= (0.999 if dtype == "float16" else 0.99)
    print(f"\n| {name} | {'Core' if core else 'training'} | {' | '.join(cells)} |")


@pytest.mark.parametrize("name", ["all-MiniLM-L6-v2, dynamic", "ResNet-50"])
def test_min_cosine(name):
    module, args, options, _ = MODELS[name]()
    source = export(module, *args, core=True, **options)
    passes = "mixed-precision:dtype=bfloat16:min-cosine=0.9999"
    result = rewrite(source, "-p", passes, "--report", "report.json")
    share = referee.stored_bytes(result) / referee.stored_bytes(source)
    print(f"\n{name}, {share:.1%}:", read_json("report.json", "report")["notes"][0])
    assert cosine_of(source, result, *args) >= 0.9999
    assert share < 0.9


def chain_of(path):
    """The calls of torchao's operators, with each tensor as its dtype and sizes."""

    def describe(argument):
        value = argument.meta["val"] if isinstance(argument, torch.fx.Node) else argument
        return (value.dtype, value.shape) if isinstance(value, torch.Tensor) else value

    nodes = torch.export.load(path).graph.nodes
    return [(n.target, [*map(describe, n.args)]) for n in nodes if "torchao" in str(n.target)]


@pytest.mark.parametrize("bits", [4, 8])
def test_the_calls_are_those_of_torchao(bits):
    layer, x = nn.Sequential(nn.Linear(64, 8)), randn(2, 3, 64)
    ours = rewrite(export(layer, x), "-p", f"quantize:for=xnnpack:bits={bits}")
    flow = (torch.int4, ao.PerGroup(32)) if bits == 4 else (torch.int8, ao.PerAxis(0))
    ao.quantize_(layer, ao.Int8DynamicActivationIntxWeightConfig(*flow))
    assert chain_of(ours) == chain_of(export(layer, x, to="theirs.pt2")) != []


@FORMS
@pytest.mark.parametrize("options", ["bits=8", "bits=4", "bits=4:group=64"])
def test_xnnpack_takes_every_layer(options, core):
    """With a tied table, a shared input, a row of zeros and a single output channel."""
    module = net(
        lambda m, ids: (m.head(m.a(y := m.table(ids)) * m.b(y)), m.one(y)),
        table=nn.Embedding(96, 64),
        a=nn.Linear(64, 64),
        b=nn.Linear(64, 64, bias=False),
        one=nn.Linear(64, 1),
        head=nn.Linear(64, 96, bias=False),
    )
    module.head.weight = module.table.weight
    module.b.weight.data[3] = 0
    ids = torch.randint(96, (1, 5))
    source = export(module, ids, core=core, dynamic_shapes=({1: Dim("length", max=8)},))
    result = rewrite(source, "-p", f"quantize:for=xnnpack:{options},default")
    for batch in (ids, ids[:, :1].clone()):
        outputs, left = delegate(result, batch)
        assert not [name for name in left if "linear" in name or "mm" in name or "amax" in name]
        assert cosine(run(result, batch), outputs) > 0.9999
    assert cosine(run(source, ids)[0], run(result, ids)[0]) > (0.97 if "4" in options else 0.999)


@FORMS
@pytest.mark.parametrize("is_dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("rank", [2, 3, 4])
def test_xnnpack_takes_smoothed_and_rotated_layers(rank, is_dynamic, core, tmp_path):
    """Of both widths. The `.pte` is as large as the summary says."""
    module = net(
        lambda m, ids: m.head((y := m.table(ids)) + m.down(m.gate(y).sigmoid() * m.up(y))),
        table=nn.Embedding(2000, 256),
        gate=nn.Linear(256, 1024),
        up=nn.Linear(256, 1024, bias=False),
        down=nn.Linear(1024, 256),
        head=nn.Linear(256, 2000, bias=False),
    )
    module.head.weight = module.table.weight
    for layer in (module.gate, module.up, module.down):
        nn.init.normal_(layer.weight, std=0.02)
    ids = torch.randint(2000, (3, 4, 5)[: rank - 1])
    (tmp_path / "batches").mkdir()
    for number in range(12):
        torch.save(torch.randint_like(ids, 2000), f"batches/{number}.pt")
    sizes = ({dim: Dim(f"size{dim}", max=8) for dim in range(rank - 1)},)
    source = export(module, ids, core=core, dynamic_shapes=sizes if is_dynamic else None)
    passes = "quantize:for=xnnpack:bits=4:inputs=batches"
    result = rewrite(source, "-p", passes, "--report", "report.json")
    assert counts(result)["linear"] == 4 + 3
    edge = for_xnnpack(result)
    assert not [n for n in edge.exported_program().graph.nodes if "linear" in str(n.target)]
    pte = edge.to_executorch().buffer
    others = ids[..., :1].clone(), torch.randint(2000, [8] * (rank - 1))
    for batch in (ids, *others) if is_dynamic else (ids,):
        (logits,) = run_pte(pte, batch)
        assert cosine(run(result, batch), logits) > 0.9999
        assert cosine(run(source, batch), logits) > 0.999
    notes = " ".join(read_json("report.json", "report")["notes"])
    assert float(re.search(r"into ([\d.]+) MB", notes)[1]) == round(len(pte) / 1e6, 1)


@FORMS
def test_minilm_in_8_bits_on_xnnpack(core):
    module, args, _, _ = text_model(tf.AutoModel, MINILM)
    source = export(module, *args, core=core)
    result = rewrite(source, "-p", "quantize:for=xnnpack")
    assert counts(result)["choose_qparams_affine"] == counts(result)["linear"] >= 36
    (states,), left = delegate(result, *args)
    assert not {"aten.linear.default", "aten.addmm.default", "aten.mm.default"} & set(left)
    is_token = args[1].bool()
    agreement = cosine(run(source, *args)[is_token], states[is_token])
    share = referee.stored_bytes(result) / referee.stored_bytes(source)
    print(f"\nMiniLM: {share:.1%} of the bytes, and a cosine of {agreement:.4f}")
    assert agreement > 0.995
