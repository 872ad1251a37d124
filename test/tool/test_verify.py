import pytest
import torch
from helpers import (
    SAMPLE,
    edit,
    export,
    faults,
    graph_of,
    plain_pair,
    pt2opt,
    read_json,
    refusal,
    rewrite,
    verify,
)
from modules import buffer, net
from torch import nn, randn
from torch.export import Dim


def pair(build, *args, **options):
    return [export(build(i), *args, to=f"{i}.pt2", **options) for i in (0, 1)]


def test_equal_programs_in_any_form():
    assert verify(SAMPLE, rewrite(plain_pair(SAMPLE), to="out.json"), status=0)["calls"] >= 2


def test_one_changed_weight_element():
    module = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4), nn.Tanh())
    a = export(module, randn(4), to="a.pt2")
    module[2].weight.data[1, 2] += 1e-4
    b = export(module, randn(4), to="b.pt2")
    result = verify(a, b)
    assert result["first_divergence"]["node"] == "linear_1"
    assert 0 < result["outputs"][0]["max_abs_error"] < 1e-4
    assert "they part at 'linear_1'" in pt2opt("verify", a, b, status=1).stdout
    verify(a, b, "--atol", "1e-3", status=0)


def test_a_changed_counter_step_shows_on_the_second_call():
    def build(i):
        def forward(m, x):
            y = x + getattr(m, f"count{i}")
            getattr(m, f"count{i}").add_(1 + i)
            return y

        return net(forward, **{f"count{i}": nn.Buffer(torch.zeros(()))})

    for core in (False, True):
        assert verify(*pair(build, randn(2), core=core))["failed_on"].startswith("call 2")


def test_a_difference_at_another_size_only():
    programs = pair(
        lambda i: net(lambda m, x: x.sum() * (x.shape[0] if i else 3)),
        randn(3),
        dynamic_shapes=({0: Dim("n", max=9)},),
    )
    assert "generated inputs with s" in verify(*programs)["failed_on"]


def test_mutated_inputs_strides_aliases_and_random_streams():
    def differ(first, second):
        programs = pair(
            lambda i: net((first, second)[i], w=nn.Buffer(torch.ones(2, 2))), randn(2, 2)
        )
        return next(o for o in verify(*programs)["outputs"] if not o["equal"])

    assert (
        differ(lambda m, x: x.add_(1) * 0 + 0.0, lambda m, x: x.add_(2) * 0 + 0.0)["name"]
        == "input x"
    )
    assert (
        "strides"
        in differ(lambda m, x: x.t().clone(), lambda m, x: x.t().contiguous())["difference"]
    )
    assert differ(lambda m, x: m.w.clone(), lambda m, x: m.w[:])["name"] == "buffer w"
    assert (
        differ(lambda m, x: torch.rand(2), lambda m, x: (torch.rand(1), torch.rand(2))[1])["name"]
        == "output 0"
    )


def test_a_written_parameter_and_a_name_that_is_gone():
    def build(i, name="w"):
        def forward(m, x):
            getattr(m, name).add_(1 + i)
            return x * 2

        return net(forward, **{name: nn.Parameter(torch.ones(4), requires_grad=False)})

    assert faults(*pair(build, randn(4))) == ["parameter w"]
    renamed = pair(lambda i: build(0, "vw"[i]), randn(4))
    assert faults(*renamed) == ["parameter v", "parameter w"]


def test_inputs_are_matched_by_key():
    def program(order, to, forward=lambda m, x: x["a"] - x["b"].sum()):
        inputs = {"a": randn(2), "b": randn(3)}
        return export(net(forward), {key: inputs[key] for key in order}, to=to)

    verify(program("ab", "0.pt2"), program("ba", "1.pt2"), status=0)
    listed = export(net(lambda m, x: x[0] - x[1].sum()), [randn(2), randn(3)])
    (fault,) = verify("0.pt2", listed)["outputs"]
    assert fault["difference"] == '(({"a": *, "b": *},), {}) against (([*, *],), {})'


def test_an_input_that_export_fixed_to_another_value():
    module = net(lambda m, x, n: x * 2)
    assert faults(*(export(module, randn(2), n, to=f"{n}.pt2") for n in (1, 2))) == ["inputs"]


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        (Dim("n", max=64), Dim("n", max=4), 1),
        (Dim("n", max=4), Dim("n", max=64), 1),
        (Dim("n"), Dim("n", min=3), 1),
        (Dim("n"), None, 1),
        (Dim("n"), 2 * Dim("half"), 1),
        (Dim("n", min=1, max=9), Dim("m", min=2, max=9), 0),
        (Dim("n"), Dim.AUTO, 0),
        (Dim("n", min=3, max=9) + 1, Dim("m", min=4, max=10), 0),
        (Dim("n", min=3, max=9) + 1, Dim("m", min=3, max=9), 1),
    ],
)
def test_ranges(first, second, status):
    programs = [
        export(net(lambda m, x: x * 2), randn(4), to=f"{i}.pt2", dynamic_shapes=({0: dim},))
        for i, dim in enumerate((first, second))
    ]
    assert faults(*programs, status=status) == ["ranges"] * status


def test_a_long_row_of_indices_gets_others_than_0_and_1_that_are_valid():
    module = nn.Embedding(4, 2)
    ids = torch.full((1, 64), 3)
    a = export(module, ids, to="a.pt2")
    assert verify(a, a, status=0)["skipped"] == []
    module.weight.data[2] += 1
    assert verify(a, export(module, ids, to="b.pt2"))["failed_on"].endswith("generated inputs")


def test_sizes_one_and_zero_are_tried_where_the_range_allows():
    def programs(dim):
        return pair(
            lambda i: net(lambda m, x: x.squeeze() * 2 if i else x * 2),
            randn(4, 4),
            dynamic_shapes=({0: dim},),
        )

    assert verify(*programs(Dim("n")))["failed_on"].endswith("=1")
    verify(*programs(Dim("n", min=3)), status=0)


def test_all_sizes_but_one_are_tried_at_one():
    def forward(copies):
        def columns(m, x):
            turned = x.permute(0, 3, 1, 2)
            return (turned.contiguous() if copies else turned).reshape(-1, x.shape[2])

        return net(columns)

    shapes = ({dim: Dim(f"n{dim}", min=1) for dim in range(3)},)
    programs = pair(forward, randn(2, 5, 4, 3), dynamic_shapes=shapes)
    assert verify(*programs)["failed_on"].count("=1") == 2


def test_a_small_size_that_the_original_rejects_is_no_cause_for_a_warning():
    source = export(net(lambda m, x: x[1] * 2), randn(4, 4), dynamic_shapes=({0: Dim("n")},))
    assert len(verify(source, source, status=0)["skipped"]) == 2
    assert "skipped" not in pt2opt("rewrite", source, "--dry-run", "--check").stderr


def test_a_program_that_fails_only_at_some_size_differs():
    programs = pair(
        lambda i: net(lambda m, x: (x[i], x.sum())[1]), randn(4), dynamic_shapes=({0: Dim("n")},)
    )
    assert faults(*programs) == ["failure"]


def test_a_unit_stride_counts_where_it_picks_the_memory_format():
    programs = pair(
        lambda i: net(
            lambda m, x: (
                x.cos().permute(0, 3, 1, 2).view(1, 3, 4, 4) if i else x.cos().permute(0, 3, 1, 2)
            )
        ),
        randn(1, 4, 4, 3),
    )
    assert "strides" in verify(*programs)["outputs"][0]["difference"]


@pytest.mark.parametrize("from_file", [False, True])
def test_a_key_is_not_taken_for_the_name_of_another_input(from_file):
    args = ({"mask": torch.ones(2)}, torch.full((2,), 2.0))
    source = export(net(lambda m, feats, mask: feats["mask"] * 10 + mask), *args)
    torch.save(args, "batch.pt")
    options = ":inputs=batch.pt" if from_file else ""
    pt2opt("rewrite", source, "--dry-run", "-p", "trace:stats=stats.json" + options)
    assert read_json("stats.json", "trace")["nodes"]["add"]["max"] == 12


def test_diff_sees_how_inputs_and_results_nest():
    swapped = pair(lambda i: net(lambda m, x: {"ab"[i]: x.sin(), "ba"[i]: x.cos()}), randn(2))
    assert '+ outputs: {"a": 1, "b": 0}' in pt2opt("diff", *swapped, status=1).stdout
    module = net(lambda m, x: x[0] * 2)
    nested = [export(module, kind([randn(2)]), to=f"{kind.__name__}.pt2") for kind in (list, tuple)]
    assert "- inputs: (([0],), {})" in pt2opt("diff", *nested, status=1).stdout


def test_a_loop_that_never_ends_on_an_empty_batch_is_cut_short():
    def forward(m, x):
        return torch.while_loop(lambda y: y.abs().sum() < 100, lambda y: (y * 2,), (x,))

    source = export(net(forward), randn(3, 4), dynamic_shapes=({0: Dim("n")},))
    (skipped,) = verify(source, source, status=0)["skipped"]
    assert "limit of 1000 iterations" in skipped


def test_a_nesting_that_does_not_fit_the_graph_is_not_passed_over_in_silence():
    def damage(document):
        document["graph_module"]["module_call_graph"][0]["signature"]["out_spec"] = "[1, {"

    assert "nest" in verify(SAMPLE, edit(SAMPLE, damage), status=0)["unchecked"][0]


def count_both(m):
    return m.a.add_(1), m.b.add_(1)


SUBTLE = {
    "integer samples that hide it": (lambda m, x, y: y.long() * 2, lambda m, x, y: y.long() * 3),
    "one tensor for two inputs": (
        lambda m, x, y: (x.add_(1), y * 2)[1],
        lambda m, x, y: (y * 2, x.add_(1))[0],
    ),
    "which state is which result": (
        lambda m, x, y: count_both(m),
        lambda m, x, y: count_both(m)[::-1],
    ),
    "a result with gaps": (
        lambda m, x, y: (m.a[:, ::2], m.b * 2),
        lambda m, x, y: (m.a[:, ::2], m.a * 2),
    ),
    "the shape of an input": (lambda m, x, y: x.t_().sum(), lambda m, x, y: x.t().sum()),
    "the shape of a buffer": (lambda m, x, y: (m.a.t_(), x * 2)[1], lambda m, x, y: x * 2),
}


@pytest.mark.parametrize("name", SUBTLE)
def test_subtle_differences(name):
    def build(i):
        return net(SUBTLE[name][i], **{key: nn.Buffer(torch.zeros(2, 4)) for key in "ab"})

    a, b = (
        export(build(i), *(torch.zeros(2, 4).long() for _ in "xy"), to=f"{i}.pt2") for i in (0, 1)
    )
    assert faults(a, b)
    verify(a, rewrite(a), status=0)


@pytest.mark.parametrize("training", [False, True])
def test_a_batch_norm_on_the_wrong_dimension_is_not_run(training):
    module = net(lambda m, x: m.norm(x.squeeze()), norm=nn.BatchNorm1d(4)).train(training)
    source = export(module, randn(3, 4, 512, 1), core=True, dynamic_shapes=({0: Dim("n")},))
    assert "one number per channel" in verify(source, rewrite(source), status=0)["skipped"][0]


def test_a_kernel_that_traps_on_an_empty_batch_takes_nothing_with_it():
    def build(i):
        def forward(m, q):
            if i:
                torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(q, q, q)
            return q * 2

        return net(forward)

    sound, trapping = pair(build, randn(2, 3, 4, 8), dynamic_shapes=({2: Dim("n", max=64)},))
    assert "crashes" in verify(trapping, trapping, status=0)["skipped"][0]
    assert rewrite(trapping, "--check").exists()
    assert faults(sound, trapping) == ["failure"]


def test_guards_are_compared_as_text():
    guarded = edit(SAMPLE, lambda document: document.update(guards_code=["False"]))
    assert "+ guards: False" in pt2opt("diff", SAMPLE, guarded, status=1).stdout
    assert "guards_code" in verify(SAMPLE, guarded, status=0)["unchecked"][0]


def test_could_not_run_is_never_equal():
    source = export(net(lambda m, x: torch.vmap(torch.sum)(x)), randn(2, 2))
    assert "cannot run node" in pt2opt("verify", source, source, status=3).stderr
    assert "cannot run node" in refusal(source, "--check")


def test_generated_inputs_that_the_first_program_rejects_are_skipped():
    def forward(m, x):
        torch._assert_async((x > 5).all())
        return x * 2

    source = export(net(forward), torch.full((4,), 6.0))
    assert len(verify(source, source, status=0)["skipped"]) == 1
    assert "--inputs" in pt2opt("verify", plain_pair(source), source, status=3).stderr


def test_an_empty_batch_alone_proves_nothing():
    def forward(m, x):
        torch._assert_async((x > 5).all())
        return x * 2

    source = export(net(forward), torch.full((4,), 6.0), dynamic_shapes=({0: Dim("n")},))
    assert "--inputs" in pt2opt("verify", plain_pair(source), source, status=3).stderr


def test_check_writes_nothing_on_a_mismatch():
    """Recorded sizes that are wrong mislead compute-aot about a template."""

    def lie(document):
        for name in ("cos", "ones_like"):
            graph_of(document)["tensor_values"][name]["sizes"] = [{"as_int": 3}, {"as_int": 2}]

    source = edit(export(net(lambda m, x: torch.ones_like(x.cos()), w=buffer(1)), randn(2, 2)), lie)
    assert "nothing was written" in refusal(source, "--check", "--report", "report.json", status=1)


def test_check_states_its_tolerance():
    source = export(nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2)).eval(), randn(1, 2, 3))
    assert "bit for bit" in pt2opt("rewrite", source, "--dry-run", "--check").stderr
    assert (
        "rtol 0.0001"
        in pt2opt("rewrite", source, "--dry-run", "--check", "-p", "fold-batch-norm").stderr
    )
