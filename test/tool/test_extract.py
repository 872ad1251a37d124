"""`extract`, with PyTorch running the whole and the parts."""

import re

import cases_models
import pytest
import referee
import torch
import torch.nn.functional as F
from helpers import (
    assert_fit_for_pytorch,
    assert_same_bits,
    edit,
    export,
    inspect,
    llama_with_a_static_cache,
    operators,
    pt2opt,
    refusal,
    rewrite,
    run,
)
from modules import buffer, net, param
from safetensors.torch import save_file
from torch import nn, randn
from torch.export import Dim

FORMS = pytest.mark.parametrize("core", [False, True], ids=["training", "core"])


def extract(source, options, *flags, to="out.pt2"):
    return rewrite(source, "-p", f"extract:{options}", "--check", *flags, to=to)


def inputs_of(path):
    return [entry["name"] for entry in inspect(path)["inputs"]]


def halves(source, layer):
    first = extract(source, f"output={layer}", to="first.pt2")
    cut = inspect(first)["outputs"][-1]["name"]
    return first, extract(source, f"input={cut}", to="second.pt2")


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["llama", "llama_core", "llama_dynamic", "llama_dynamic_core"])
def test_a_llama_in_two_halves(name):
    case = getattr(cases_models, name)()
    torch.export.save(case.export(), "in.pt2")
    first, second = halves("in.pt2", "model.model.layers.0")
    assert inputs_of(second)[1:] == ["inputs_1"]
    for ids, mask in [case.args, *case.more_args]:
        assert_same_bits(run(second, run(first, ids, mask), mask), run("in.pt2", ids, mask))
    assert sum(map(referee.stored_bytes, (first, second))) <= referee.stored_bytes("in.pt2")
    hidden, mask = torch.export.load(second).example_inputs[0]
    assert_same_bits(hidden, run(first, *case.args))
    assert_fit_for_pytorch(second)


def test_a_llama_with_a_static_cache_in_two_halves():
    torch.export.save(llama_with_a_static_cache(layers=4), "in.pt2")
    parts = halves("in.pt2", "model.model.layers.1")
    assert sum(map(referee.stored_bytes, parts)) <= referee.stored_bytes("in.pt2") + 8
    caches = [name for name in torch.export.load(parts[1]).constants if "key_cache" in name]
    assert caches == ["key_cache_2", "key_cache_3"]
    folded = [rewrite(part, "--check", to=f"folded_{part}") for part in parts]
    for paths in (parts, folded):
        whole, first, second = (torch.export.load(p).module() for p in ("in.pt2", *paths))
        for place, token in enumerate(torch.randint(0, 64, (6, 1, 1))):
            step = {"input_ids": token, "cache_position": torch.tensor([place])}
            with torch.no_grad():
                assert_same_bits(second(first(**step), step["cache_position"]), whole(**step))


@FORMS
def test_writes_stay_for_the_state_that_a_part_reads(core):
    def forward(m, x):
        early = x + m.seen
        late = m.head(early)
        m.seen.add_(late.sum())
        m.calls.add_(1)
        return late * m.calls

    module = net(forward, head=nn.Linear(3, 3), seen=buffer(3), calls=buffer(1))
    source = export(module, randn(3), core=core)
    result = extract(source, "output=add")
    assert set(torch.export.load(result).state_dict) == {"seen", "head.weight", "head.bias"}
    whole, part = (torch.export.load(path).module() for path in (source, result))
    with torch.no_grad():
        for x in randn(3, 3):
            assert_same_bits(part(x), x + whole.seen)
            whole(x)


@FORMS
def test_state_can_become_an_input(core):
    source = export(net(lambda m, x: m.sum.add_(x) * 2, sum=buffer(3)), randn(3), core=core)
    result = extract(source, "input=b_sum")
    total, x = torch.ones(3), randn(3)
    assert_same_bits(run(result, total, x), (1 + x) * 2)
    assert_same_bits(total, 1 + x)
    assert not torch.export.load(result).state_dict


def test_an_input_gets_another_name_if_its_call_has_to_stay():
    module = net(lambda m, x: (m.sum.view(3).add_(x) * 2, m.sum + 1), sum=buffer(3))
    result = extract(export(module, randn(3)), "input=add_")
    assert inputs_of(result) == ["add__1", "x"]
    given, x = randn(3), randn(3)
    assert_same_bits(run(result, given, x), (given * 2, module.sum + x + 1))


def test_a_value_is_taken_before_it_is_written_in_place():
    module = nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True), nn.Linear(4, 2))
    x = randn(3, 4)
    source = export(module, x)
    with torch.no_grad():
        before = module[0](x)
        assert_same_bits(run(extract(source, "output=relu_:output=0"), x), (before.relu(), before))
        given = before.clone()
        assert_same_bits(run(extract(source, "input=linear"), given), module(x))
        assert_same_bits(given, before)


def test_a_module_that_fills_its_result_is_taken_when_it_is_done():
    def fill(m, x):
        result = torch.zeros(2, 3)
        result[0] = x
        return result

    x = randn(3)
    source = export(net(lambda m, x: m.fill(x).mul_(2), fill=net(fill)), x)
    assert_same_bits(run(extract(source, "output=fill"), x), fill(None, x))


@FORMS
def test_a_module_may_give_its_argument_or_a_view_of_it(core):
    def scale(m, x):
        x[:, :2] *= 2
        return x

    def forward(m, x):
        row, product = m.split(m.scale(x.sin()).cos())
        return row + product

    split = net(lambda m, x: (x[:1], x @ m.w), w=param(4, 4))
    x = randn(3, 4)
    source = export(net(forward, scale=net(scale), split=split), x, core=core)
    scaled = scale(None, x.sin())
    assert_same_bits(run(extract(source, "output=scale"), x), scaled)
    assert_same_bits(run(extract(source, "module=scale"), x.sin()), scaled)
    assert_same_bits(run(extract(source, "input=scale"), scaled), run(source, x))
    assert_same_bits(run(extract(source, "output=split"), x), split(scaled.cos()))


def test_what_a_caller_would_not_expect_is_said():
    def forward(m, x):
        turned = (x * 2).t()
        return turned.cos(), x.exp()[1:].as_strided((2,), (1,), 4)

    source = export(net(forward), randn(2, 3))

    def messages(options):
        return pt2opt("rewrite", source, "--dry-run", "-p", f"extract:{options}").stderr

    assert "'t' has the strides [1, 3]" in messages("input=t:output=cos")
    assert "no result depends on it" in messages("input=exp:output=cos")
    assert "as_strided" in refusal(source, "-p", "extract:input=slice_1", status=2)


@pytest.mark.parametrize("view", [lambda y: y[:4], lambda y: y[::2], lambda y: y[:4].expand(2, 4)])
def test_a_cut_at_a_view_is_refused_if_as_strided_sees_the_rest(view):
    source = export(net(lambda m, x: view(x * 2).detach().as_strided((8,), (1,)) + 1), randn(8))
    assert "as_strided" in refusal(source, "-p", "extract:input=detach", status=2)


def test_a_cut_before_as_strided_may_be_at_a_view_of_everything():
    source = export(net(lambda m, x: (x * 2).view(2, 4).as_strided((4,), (2,)) + 1), randn(8))
    y = randn(2, 4)
    assert_same_bits(run(extract(source, "input=view"), y), y.flatten()[::2] + 1)


def test_a_cut_through_a_view_that_is_written_is_refused():
    def forward(m, x):
        base = x * 2
        row = base[0]
        base.add_(1)
        return row * 3

    message = refusal(export(net(forward), randn(2, 3)), "-p", "extract:input=select", status=2)
    assert "'add_' (aten.add_.Tensor) may write to 'select'" in message


@FORMS
def test_one_module_and_one_call_of_it(core):
    def forward(m, x):
        y = m.act(m.blocks[1](m.blocks[0](x), x.cos()))
        return m.act(y - 1)

    first = nn.Linear(4, 4)
    second = net(
        lambda m, x, y: ((x @ m.w).view(y.shape[0], 2, 2), y)[0].flatten(1) + y, w=param(4, 4)
    )
    module = net(forward, blocks=nn.ModuleList([first, second]), act=nn.Softplus())
    source = export(module, randn(3, 4), dynamic_shapes=({0: Dim("batch")},), core=core)
    x, y = randn(5, 4), randn(5, 4)
    with torch.no_grad():
        result = extract(source, "module=blocks.1")
        assert list(torch.export.load(result).state_dict) == ["blocks.1.w"]
        assert_same_bits(run(result, x, y), second(x, y))
        assert_fit_for_pytorch(result)
        torch.testing.assert_close(run(extract(source, "module=act@1"), x), F.softplus(x))
        assert len(run(extract(source, "output=act"), x)) == 2
        assert_same_bits(run(extract(source, "output=blocks"), x), second(first(x), x.cos()))


@FORMS
def test_sizes_that_no_input_gives_get_symbols_of_their_own(core):
    module = nn.Sequential(
        nn.Conv2d(2, 3, 3, 2), nn.Conv2d(3, 3, 3, 2), nn.Flatten(2), nn.Softmax(2)
    )
    shapes = ({0: Dim.AUTO, 2: Dim.AUTO(max=64), 3: Dim.AUTO},)
    source = export(module, randn(2, 2, 16, 20), dynamic_shapes=shapes, core=core)
    second = extract(source, "input=0")
    x = randn(3, 2, 33, 18)
    # Decomposing has made the size of the flattened image a product of the input's sizes.
    assert_same_bits(run(second, module[0](x), *[x][:core]), run(source, x))
    assert_fit_for_pytorch(second)
    shape = "convolution=1x3x9x9:shape=input=1x2x19x19" if core else "conv2d=1x3x9x9"
    fixed = rewrite(second, "-p", f"specialize:shape={shape}", "--check", to="fixed.pt2")
    assert inspect(fixed)["inputs"][0]["type"] == "float32[1, 3, 9, 9]"


@pytest.mark.parametrize(("padding", "inputs"), [("zeros", ["cat", "x"]), ("first", ["cat"])])
def test_a_size_is_read_only_off_a_value_that_has_it_at_0_too(padding, inputs):
    def forward(m, x):
        shifted = torch.cat([x[1:], torch.zeros(1) if padding == "zeros" else x[:1]])
        return shifted.sum() + x.shape[0]

    source = export(net(forward), randn(4), dynamic_shapes=({0: Dim.AUTO},))

    def allow_any_size(document):
        document["guards_code"] = []
        for bounds in document["range_constraints"].values():
            bounds["min_val"] = 0

    source = edit(source, allow_any_size)
    assert inputs_of(extract(source, "input=cat")) == inputs


def test_a_size_that_depends_on_data_becomes_the_callers():
    module = net(lambda m, x: (lambda kept: kept.cos().view(kept.shape[0], 1) * 2)(x[x > 0]))
    first, second = halves(export(module, randn(16)), "index")
    x = randn(16)
    assert_same_bits(run(second, run(first, x)), module(x))
    assert_fit_for_pytorch(second)


@pytest.mark.parametrize("options", ["output=sin", "input=sin", "input=exp:output=cos", "module=b"])
def test_cuts_inside_regions(options):
    def forward(m, x):
        with torch.no_grad():
            x = m.a(x.exp()).sin()
            with torch.autocast("cpu", torch.bfloat16):
                x = m.b(x).float().cos()
        return x.tanh()

    module = net(forward, a=nn.Linear(4, 4), b=nn.Linear(4, 4))
    x = randn(2, 4)
    result = extract(export(module, x), options)
    with torch.no_grad():
        sine = module.a(x.exp()).sin()
        with torch.autocast("cpu", torch.bfloat16):
            product = module.b(sine)
    given, expected = {
        "output=sin": (x, sine),
        "input=sin": (sine, module(x)),
        "input=exp:output=cos": (x.exp(), product.float().cos()),
        "module=b": (sine, product),
    }[options]
    assert_same_bits(run(result, given), expected)
    assert_fit_for_pytorch(result)


def test_wrong_names_are_explained():
    def forward(m, x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (m.encoder(x),))

    source = export(net(forward, encoder=nn.Linear(2, 2)), randn(2))
    for options, words in {
        "output=liner": "did you mean 'linear'",
        "output=encodr": "did you mean 'encoder'",
        "module=decoder": "did you mean 'encoder'",
        "module=encoder@1": "there is no module",
        "output=sin": "inside control flow",
        "input=linear:input=encoder": "twice",
        "module=encoder:output=linear": "takes no input= or output=",
    }.items():
        assert words in refusal(source, "-p", f"extract:{options}", status=2)


def test_protected_calls_and_weights_stay():
    source = export(nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2)), randn(3, 4))

    def weights(*flags):
        return len(torch.export.load(extract(source, "output=0", *flags)).state_dict)

    assert (weights(), weights("--skip", "2.bias"), weights("--freeze", "buffers")) == (2, 3, 4)
    assert operators(extract(source, "output=0", "--skip", "aten.tanh")) == {"linear", "tanh"}


def test_preserved_signatures_stay_unless_the_cut_runs_through_them():
    block = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
    module = nn.Sequential(block, nn.Sequential(nn.Linear(4, 4), nn.Sigmoid()))
    source = export(module, randn(3, 4), preserve_module_call_signature=("0", "1"))
    for options, kept in {
        "output=0": ["0"],
        "input=linear": ["1"],
        "output=linear:output=1": ["1"],
    }.items():
        result = extract(source, options)
        calls = torch.export.load(result).module_call_graph
        assert [call.fqn for call in calls if call.fqn and call.signature] == kept
        assert_fit_for_pytorch(result)


def test_the_check_follows_inputs_and_random_calls_through_several_edits():
    module = net(
        lambda m, x: F.dropout(F.dropout(x, 0.5).sin() @ m.w.t(), 0.5).cos(), w=param(4, 4)
    )
    source = export(module, randn(3, 4), dynamic_shapes=({0: Dim("batch")},))
    save_file({"x": randn(6, 4)}, "batch.safetensors")
    passes = "default,extract:input=sin,specialize:shape=sin=6x4,default"
    for flags in ([], ["--inputs", "batch.safetensors"]):
        message = pt2opt("rewrite", source, "-o", "out.pt2", "-p", passes, "--check", *flags).stderr
        assert int(re.search(r"over (\d+) calls", message)[1]) >= 6


def test_no_part_reads_outside_its_input():
    """`as_strided` reads outside its argument, and an input has nothing there."""
    module = net(lambda m, x: m.head.as_strided((4,), (1,), 60) + x, head=nn.Buffer(randn(64)[:16]))
    assert "as_strided" in refusal(export(module, randn(4)), "-p", "extract:input=b_head", status=2)
