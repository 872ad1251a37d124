"""Holds what `inspect --for` says against what ExecuTorch does, on programs that made no table.

Usage: predictions.py CACHE_FOLDER [NAME_PATTERN]. The cache keeps each program and its real
outcome, by the version of ExecuTorch.
"""

import copy
import dataclasses
import fnmatch
import importlib.metadata
import json
import math
import pickle
import random
import subprocess
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import random_lowerings
import random_programs
import torch
import torch.utils._pytree as pytree
from case import Case
from haste import hasten_pytorch
from helpers import ROOT, TOOL
from lowering import quantized
from outcome import FORK, PARTITIONERS, outcome_of, prepare_process
from run import load_cases
from torch.export import Dim

SEEDS = range(160)
LEAST_PROGRAMS, LEAST_AGREEMENT, MOST_FLOPS_ERROR = 300, 0.95, 0.05
# PyTorch only simulates int8, and a step that rounds the other way is no fault.
INT8_TOLERANCE = 0.1
FOLDER = Path(sys.argv[1], importlib.metadata.version("executorch"))
BUILDERS = {}


def random_program(seed):
    case, chance = random_programs.build(seed)
    # Without a bound, each dynamic program would fail for that alone.
    if case.dynamic_shapes is not None and chance.random() < 0.8:
        case.dynamic_shapes[pytree.tree_leaves(case.args)[0]].update({0: Dim.AUTO(max=8)})
    return case


def random_network(seed):
    chance = random.Random(seed)
    torch.manual_seed(seed)
    module, x = random_lowerings.build(chance)
    case = Case(module, (x,), decompose=chance.random() < 0.5)
    if chance.random() < 0.3:
        case.module = quantized(module, x)
    elif x.dim() > 1 and chance.random() < 0.4:
        case.args, case.more_args = (torch.cat([x] * 3),), [(torch.cat([x] * 4),)]
        case.dynamic_shapes = ({0: Dim.AUTO(max=16)},)
    return case


def pretrained_model(build):
    module, args, options, more = build()
    return Case(module, args, more_args=more, **options)


def register_programs():
    import pretrained

    for file in ("cases_rules.py", "cases_models.py"):
        cases, _ = load_cases(ROOT / "test/conformance" / file)
        BUILDERS.update({f"case-{name}": build for name, build in cases.items()})
    BUILDERS.update({f"random-{seed}": partial(random_program, seed) for seed in SEEDS})
    BUILDERS.update({f"network-{seed}": partial(random_network, seed) for seed in SEEDS})
    for name, build in pretrained.FOR_DEVICES.items():
        BUILDERS[f"pretrained-{name}"] = partial(pretrained_model, build)


def is_training(program):
    """Dropout's results count as wrong, and those of other random calls are not compared."""
    modules = (m for m in program.graph_module.modules() if isinstance(m, torch.fx.GraphModule))
    calls = (node for module in modules for node in module.graph.nodes)
    return any("dropout" in str(n.target) and n.args[2:] == (True,) for n in calls)


def results_of(program, batches, seed):
    torch.manual_seed(seed)
    module = copy.deepcopy(program.module())
    return [copy.deepcopy(pytree.tree_leaves(module(*args, **kwargs))) for args, kwargs in batches]


def is_in_range(batch):
    """Export takes each dynamic size to be 2 or more, though PyTorch lets less through."""
    return all(len(t) > 1 for t in pytree.tree_leaves(batch[0])[:1])


def calls_for(program, case):
    """As an app calls a method: again and again, with row-major tensors."""
    more = [(args, case.kwargs) for args in case.more_args]
    more = [
        b for b in more if is_in_range(b) and random_programs.accepts(copy.deepcopy(program), *b)
    ]
    batches = [(case.args, case.kwargs), (case.args, case.kwargs), *more]
    first, second = (results_of(program, copy.deepcopy(batches), seed) for seed in (0, 1))

    def row_major(leaf):
        is_tensor = isinstance(leaf, torch.Tensor)
        return leaf.detach().clone(memory_format=torch.contiguous_format) if is_tensor else leaf

    def comparable(a, b):
        is_random = isinstance(a, torch.Tensor) and not a.isclose(b, equal_nan=True).all()
        return None if is_random and not is_training(program) else a

    return [
        ([row_major(leaf) for leaf in pytree.tree_leaves(batch)], list(map(comparable, a, b)))
        for batch, a, b in zip(batches, first, second, strict=True)
    ]


@torch.no_grad()
def observe(name):
    """The real outcome for each target; nothing if PyTorch cannot save and run the program."""
    path, cached = FOLDER / f"{name}.pt2", FOLDER / f"{name}.pickle"
    if cached.exists():
        return pickle.loads(cached.read_bytes())
    outcomes = {}
    try:
        torch.manual_seed(0)
        case = BUILDERS[name]()
        module = case.module if name.startswith("pretrained") else copy.deepcopy(case.module)
        torch.export.save(dataclasses.replace(case, module=module).export(), path)
        calls = calls_for(torch.export.load(path), case)
    except Exception as error:
        print(f"{name} is lost to PyTorch: {error!r:.100}")
    else:
        for target in ["xnnpack"] if name.startswith("pretrained") else PARTITIONERS:
            program = torch.export.load(path)
            tolerance = INT8_TOLERANCE if "quantize" in str(program.graph) else 1e-3
            outcomes[target] = outcome_of(program, target, calls, tolerance)
    cached.write_bytes(pickle.dumps(outcomes))
    return outcomes


def predict(name, target):
    command = [TOOL, "inspect", FOLDER / f"{name}.pt2", "--for", target, "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode in (0, 1), f"{name}: {done.stderr}"
    return json.loads(done.stdout)["target"]


def is_mended(name, target, facts_from):
    """Whether the ExecuTorch of the facts, in an earlier run, has not had the fault."""
    cached = FOLDER.with_name(facts_from.split()[-1]) / f"{name}.pickle"
    return cached.exists() and not pickle.loads(cached.read_bytes())[target].fault


def score(name, target, real):
    """How the prediction compares. "Cannot tell" agrees with nothing."""
    said = predict(name, target)
    is_alarm = said["verdict"] in ("wrong", "fails")
    if said["verdict"] == "cannot tell":
        result = "cannot tell"
    elif is_alarm and not real.fault:
        result = "false alarm"
    elif real.fault and not is_alarm:
        result = "mended since" if is_mended(name, target, said["facts_from"]) else "missed"
    else:
        result = "agrees"
    if result != "agrees":
        reasons = [each["message"] for each in said["findings"] + said["unjudged"]]
        print(f"{name} for {target}: {result}; {real.fault} {real.message[:200]} {reasons[:3]}")
    if not name.startswith("pretrained") or real.fault == "lower":
        return result, 0
    print(
        f"{name}: {said['delegated_flops']:.1%} of FLOPs in {said['pieces']} pieces; "
        f"really {real.delegated_flops:.1%} in {real.pieces}"
    )
    return result, abs(said["delegated_flops"] - real.delegated_flops)


def main():
    hasten_pytorch()
    prepare_process()
    FOLDER.mkdir(parents=True, exist_ok=True)
    register_programs()
    names = fnmatch.filter(BUILDERS, sys.argv[2] if sys.argv[2:] else "*")
    with ProcessPoolExecutor(mp_context=FORK) as pool:
        observed = dict(zip(names, pool.map(observe, names), strict=True))
    runs = [(name, *each) for name, outcomes in observed.items() for each in outcomes.items()]
    results, errors = zip(*(score(*run) for run in runs), strict=True)
    counts, programs = Counter(results), sum(map(bool, observed.values()))
    faults = sum(bool(real.fault) for _, _, real in runs)
    print(f"{programs} programs, {len(runs)} lowerings, {faults} with a fault: {dict(counts)}")
    has_enough = programs >= LEAST_PROGRAMS or bool(sys.argv[2:])
    agrees = counts["agrees"] >= math.ceil(LEAST_AGREEMENT * len(runs)) and not counts["missed"]
    return 0 if has_enough and agrees and max(errors) <= MOST_FLOPS_ERROR else 1


if __name__ == "__main__":
    sys.exit(main())
