"""What the Python tests share: running the tool, and making and editing programs."""

import copy
import functools
import json
import os
import re
import subprocess
import zipfile
from collections import Counter
from pathlib import Path

import jsonschema
import referee
import safetensors.torch
import torch
import torch.ao.quantization.fx._decomposed  # registers quantized_decomposed
import torch.utils._pytree as pytree
from case import Case
from modules import net
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

ROOT = Path(__file__).resolve().parent.parent
TOOL = os.environ.get("PT2OPT", str(ROOT / "build/bin/pt2opt"))
FIXTURES = ROOT / "test/fixtures"
SAMPLE = FIXTURES / "versions/torch-2.14.pt2"
PROGRAM = "models/model.json"
WEIGHTS_CONFIG = "data/weights/model_weights_config.json"


def pt2opt(*arguments, status=0, **options):
    """Runs the tool and checks its exit status, and that an error takes at most two lines."""
    command = [TOOL, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, f"exit {done.returncode}: {done.stderr}"
    if status > 1 and "error:" in done.stderr:
        assert len(done.stderr[done.stderr.index("error:") :].splitlines()) <= 2, done.stderr
    return done


def commands():
    """Their names, as `--help` lists them."""
    listing = pt2opt("--help").stdout.partition("Flags:")[0]
    return re.findall(r"^  ([a-z]+)  ", listing, re.MULTILINE)


def flags_in(text):
    return set(re.findall(r"--[a-z][a-z0-9-]+", text))


def rewrite(source, *flags, to="out.pt2"):
    """Rewrites into the working folder, which is the test's own."""
    pt2opt("rewrite", source, "-o", to, *flags)
    return Path(to)


def refusal(source, *flags, status=3):
    """The error for a rewrite that fails, having checked that it left the output alone."""
    earlier = Path("earlier.pt2")
    earlier.write_text("earlier")
    before = set(os.listdir())
    message = pt2opt("rewrite", source, "-o", earlier, *flags, status=status).stderr
    assert earlier.read_text() == "earlier"
    assert set(os.listdir()) == before
    return message


@functools.cache
def validator_for(name):
    schema = json.loads((ROOT / f"schemas/{name}.schema.json").read_text())
    validator = jsonschema.validators.validator_for(schema)
    validator.check_schema(schema)
    return validator(schema)


def valid(document, schema):
    validator_for(schema).validate(document)
    return document


def read_json(path, schema):
    return valid(json.loads(Path(path).read_text()), schema)


def inspect(path, *flags, status=0):
    done = pt2opt("inspect", path, "--json", *flags, status=status)
    return valid(json.loads(done.stdout), "inspect")


def cost(path):
    return inspect(path, "--cost")["cost"]


def bench(*arguments):
    return valid(json.loads(pt2opt("bench", *arguments, "--json", "--runs", 5).stdout), "bench")


def counted_flops(program, *args):
    """PyTorch's count, which misses the CPU's attention unless the program is in Core ATen."""
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        program.module()(*args)
    return counter.get_total_flops()


def operators(path):
    """The names of the operators that a program calls, without namespace or overload."""
    return {name.split(".")[1] for name in inspect(path)["operators"]}


def weightless_llama(layers):
    """With the sizes of a 70B-parameter one, and token ids for it."""
    import transformers

    config = transformers.LlamaConfig(
        hidden_size=8192,
        intermediate_size=28672,
        num_hidden_layers=layers,
        num_attention_heads=64,
        num_key_value_heads=8,
        vocab_size=128256,
        use_cache=False,
    )
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(config).eval()
        ids = torch.zeros(1, 8, dtype=torch.long)
    return net(lambda m, ids: m.model(ids)[0], model=model), ids


def llama_with_a_static_cache(layers):
    """Exported for one token at a time, of at most 16."""
    import transformers
    from transformers.integrations.executorch import convert_and_export_with_cache

    config = transformers.LlamaConfig(
        vocab_size=64,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=layers,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    model = transformers.LlamaForCausalLM(config).eval()
    model.generation_config = transformers.GenerationConfig(
        use_cache=True,
        cache_implementation="static",
        cache_config={"batch_size": 1, "max_cache_len": 16},
    )
    return convert_and_export_with_cache(model, strict=False)


def export(module, *args, to="in.pt2", core=False, **options):
    program = torch.export.export(module, args, **options)
    torch.export.save(program.run_decompositions() if core else program, to)
    return Path(to)


def assert_same(original, rewritten, *args, more=(), keeps_names=True):
    """PyTorch cannot tell the two apart over repeated calls."""
    case = Case(nn.Identity(), args, more_args=list(more), keeps_names=keeps_names)
    referee.check_same(referee.observe(original, case), referee.observe(rewritten, case))


def assert_close(original, rewritten, *args, more=()):
    """The same but for rounding."""
    case = Case(nn.Identity(), args, more_args=list(more))
    referee.check_close(referee.observe(original, case), referee.observe(rewritten, case))


def counts(path):
    """How often a program calls each operator, without namespace or overload."""
    calls = Counter()
    for name, count in inspect(path)["operators"].items():
        calls[name.split(".")[1]] += count
    return calls


def kept(report="report.json"):
    """The remarks of a report on the calls that stay."""
    remarks = read_json(report, "report")["remarks"]
    return [remark for remark in remarks if remark["action"] == "kept"]


@torch.no_grad()
def run(path, *args):
    return torch.export.load(path).module()(*args)


def assert_same_bits(actual, expected):
    """Any nest of tensors and numbers."""
    actual, expected = pytree.tree_leaves(actual), pytree.tree_leaves(expected)
    referee.check_same(expected, actual)


def assert_types_are_true(path, *args, **kwargs):
    """Each tensor of the top graph has the dtype and sizes that the file has on record."""
    module = torch.export.load(path).module()

    class Checker(torch.fx.Interpreter):
        def run_node(self, node):
            result, recorded = super().run_node(node), node.meta.get("val")
            if node.op == "call_function" and isinstance(recorded, torch.Tensor):
                assert (recorded.dtype, recorded.dim()) == (result.dtype, result.dim()), node.name
                pairs = zip(recorded.shape, result.shape, strict=True)
                assert all(not isinstance(a, int) or a == b for a, b in pairs), node.name
            return result

    with torch.no_grad():
        leaves = pytree.tree_leaves(copy.deepcopy((args, kwargs)))
        Checker(module).run(*leaves, enable_io_processing=False)


def assert_fit_for_pytorch(path):
    """Its sample inputs run, and PyTorch can go on with it."""
    program = torch.export.load(path)
    args, kwargs = program.example_inputs
    for form in (program.module, lambda: program.run_decompositions().module()):
        with torch.no_grad():
            form()(*copy.deepcopy(args), **kwargs)
    torch.export.unflatten(torch.export.load(path))


def assert_runs_as_in_pytorch(path, *args, flags=()):
    """On `args`, its sample inputs, pt2opt computes the bits that PyTorch does."""
    pt2opt("rewrite", path, "--dry-run", "-p", "trace:out=values.safetensors", *flags)
    traced = safetensors.torch.load_file("values.safetensors")
    names = [out["name"] for out in inspect(path)["outputs"] if out["kind"] == "user_output"]
    torch.manual_seed(0)
    for name, expected in zip(names, pytree.tree_leaves(run(path, *args)), strict=True):
        dense = torch.atleast_1d(expected.to_dense())
        assert (traced[name].dtype, traced[name].shape) == (dense.dtype, dense.shape), name
        assert torch.equal(referee.bits(traced[name]), referee.bits(dense)), name


def verify(a, b, *flags, status=1):
    return valid(
        json.loads(pt2opt("verify", a, b, "--json", *flags, status=status).stdout), "verify"
    )


def faults(a, b, *flags, status=1):
    """The names of all in which two programs differ."""
    outputs = verify(a, b, *flags, status=status)["outputs"]
    return [entry["name"] for entry in outputs if not entry["equal"]]


def entries(path):
    """The files of an archive, by their path below its root."""
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        root = "" if "version" in names else names[0].partition("/")[0] + "/"
        return {name.removeprefix(root): archive.read(name) for name in names}


def pack(files, to="edited.pt2", root="archive/", compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(to, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(root + name, content)
    return Path(to)


def edit(path, change, entry=PROGRAM, to="edited.pt2"):
    """The archive with one JSON entry changed in place by `change`."""
    files = entries(path)
    document = json.loads(files[entry])
    change(document)
    return pack({**files, entry: json.dumps(document)}, to)


def graph_of(document):
    return document["graph_module"]["graph"]


def node_of(document, operator):
    return next(n for n in graph_of(document)["nodes"] if f".{operator}." in n["target"])


def plain_pair(path, change=None, stem="model"):
    """The archive as plain PyTorch and safetensors would save it, with no help from pt2opt."""
    program = torch.export.load(path)
    tensors = {**program.state_dict, **program.constants}
    dense = {name: t.detach().clone().contiguous() for name, t in tensors.items()}
    safetensors.torch.save_file(dense, f"{stem}.safetensors")
    document = json.loads(entries(path)[PROGRAM])
    if change:
        change(document)
    Path(f"{stem}.json").write_text(json.dumps(document))
    return Path(f"{stem}.json")


def make_inline(document):
    """Turns every tensor constant into an inline one, as FX has them before export lifts them."""
    specs = document["graph_module"]["signature"]["input_specs"]
    inline = {}
    for index in reversed(range(len(specs))):
        if constant := specs[index].get("tensor_constant"):
            inline[constant["arg"]["name"]] = {"tensor": constant["tensor_constant_name"]}
            del specs[index], graph_of(document)["inputs"][index]
    document["pt2opt"] = {"version": 1, "inline_constants": inline}
