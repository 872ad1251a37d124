"""Random edits of a random program. Each notes its pipeline in `passes`, for the error message."""

import copy
import dataclasses
import operator
import subprocess

import referee
import torch
import torch.utils._pytree as pytree
from helpers import TOOL, assert_same_bits, assert_types_are_true, inspect, rewrite

RANDOM_OPERATORS = ("rand", "uniform", "dropout", "bernoulli")
CALLS = 2


def tensors_in(tree):
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def specialize(source, case, chance, passes):
    """To any batch size that PyTorch takes, 0 and 1 included."""
    if case.dynamic_shapes is None:
        return
    args = chance.choice([case.args, *case.more_args])
    name = next(entry["name"] for entry in inspect(source)["inputs"] if "[" in entry["type"])
    passes.append(f"specialize:shape={name}={'x'.join(map(str, tensors_in(args)[0].shape))}")
    passes += chance.choice([[], ["default"], ["default"]])
    result = rewrite(source, "-p", ",".join(passes), "--check")
    fixed = dataclasses.replace(case, args=args, more_args=[])
    referee.check_same(referee.observe(source, fixed), referee.observe(result, fixed))
    assert_types_are_true(result, *args, **case.kwargs)
    assert not any(str(symbol)[0] == "s" for symbol in torch.export.load(result).range_constraints)


def legalize(source, case, chance, passes):
    """Results may get other strides, so only their values are compared."""
    passes += chance.choice([[], ["default"], ["narrow"]])
    passes.append(f"legalize:for={chance.choice(['portable', 'xnnpack'])}")
    try:
        result = rewrite(source, "-p", ",".join(passes))
    except AssertionError as error:
        # It refuses to change a layout if it cannot tell the strides that follow.
        if "cannot derive the types" not in str(error):
            raise
        return
    modules = [torch.export.load(path).module() for path in (source, result)]
    for args in [case.args, *case.more_args]:
        results = []
        for module in modules:
            torch.manual_seed(0)
            with torch.no_grad():
                results.append(
                    tensors_in(module(*copy.deepcopy(args), **copy.deepcopy(case.kwargs)))
                )
        torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3, equal_nan=True)


class Recorder(torch.fx.Interpreter):
    """Copies each value as it is made, and again at the end if it is returned."""

    def run_node(self, node):
        result = super().run_node(node)
        if node.op == "placeholder" or isinstance(result, torch.Tensor):
            self.seen[node.name] = copy_of(result)
        if node.op == "output":
            self.final = {one.name: copy_of(self.env[one]) for one in node.all_input_nodes}
        return result

    def record(self, inputs):
        self.seen = {}
        return self.run(*inputs, enable_io_processing=False)


def copy_of(value):
    """With its strides and its surroundings, which `as_strided` may see."""
    return copy.deepcopy(value.detach()) if isinstance(value, torch.Tensor) else value


@torch.no_grad()
def extract(source, case, chance, passes):
    """At any tensors of the top graph. PyTorch runs the whole, and feeds the part from it."""
    program = torch.export.load(source)
    calls = [node for node in program.graph.nodes if node.op == "call_function"]
    # PyTorch names the elements of a tuple anew when it loads them.
    names = [
        node.name
        for node in calls
        if isinstance(node.meta.get("val"), torch.Tensor) and node.target is not operator.getitem
    ]
    if len(names) < 2:
        return
    middle = chance.randrange(1, len(names))
    inputs = chance.sample(names[:middle], chance.randint(0, min(2, middle)))
    outputs = chance.choices(names[middle:], k=chance.randint(1, 3))
    passes.append(
        ":".join(["extract", *(f"input={n}" for n in inputs), *(f"output={n}" for n in outputs)])
    )
    passes += chance.choice([[], ["default"]])
    command = [TOOL, "rewrite", source, "-o", "part.pt2", "-p", ",".join(passes), "--check"]
    done = subprocess.run(command, capture_output=True, text=True)
    if inputs and done.returncode in (2, 3) and "across the cut" in done.stderr:
        return
    assert done.returncode == 0, done.stderr

    part = torch.export.load("part.pt2").module()
    taken = [entry["name"] for entry in inspect("part.pt2")["inputs"]]
    staying = {node.name for node in part.graph.nodes if node.op == "call_function"}
    for position, name in enumerate(inputs):
        # A call that stays in the part keeps its name, and the input then has another.
        assert taken[position] == name or name in staying, f"{name} became {taken[position]}"
        taken[position] = name
    is_random = any(
        word in str(node.target) for node in referee.calls(program) for word in RANDOM_OPERATORS
    )
    state = program.state_dict | program.constants
    signature = program.graph_signature
    whole = Recorder(program.graph_module, garbage_collect_values=False)
    for _ in range(CALLS):
        example = copy.deepcopy((case.args, case.kwargs))
        passed = iter(pytree.tree_leaves(copy.deepcopy(example)))
        results = whole.record(
            [state[s.target] if s.target else next(passed) for s in signature.input_specs]
        )
        for spec, value in zip(signature.output_specs, results, strict=True):
            if spec.target in state:
                state[spec.target].copy_(value)
        args, kwargs = ([whole.seen[name] for name in taken], {}) if inputs else example
        actual = part(*copy.deepcopy(args), **kwargs)
        returned = {
            name: whole.final[name] for name in whole.final if name in signature.user_outputs
        }
        if not is_random:
            assert_same_bits(actual, [(whole.seen | returned)[name] for name in outputs])
