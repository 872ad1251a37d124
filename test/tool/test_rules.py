"""Rules that users write. test/passes/fuse/apply-rules has the cases of matching."""

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from helpers import (
    ROOT,
    assert_close,
    counts,
    export,
    inspect,
    kept,
    pt2opt,
    read_json,
    refusal,
    rewrite,
)
from modules import net
from torch import nn, randn
from torch.export import Dim

EXAMPLES = ROOT / "rules/examples"
LOG1P = """rule log1p
  y = aten.log1p(x)
=>
  t = aten.add.Tensor(x, 1)
  y = aten.log(t)
"""


def applying(text):
    Path("my.rules").write_bytes(text if isinstance(text, bytes) else text.encode())
    return "-p", "apply-rules:file=my.rules"


def rule(pattern, replacement, heading="rule mine"):
    return applying("\n".join([heading, *pattern.split("; "), "=>", *replacement.split("; ")]))


def program(lines, inputs="x: float32[2, 3]"):
    declared = [f"input {one}" for one in inputs.split("; ")]
    Path("in.ir").write_text("\n".join([*declared, *lines.split("; "), "return y"]))
    return "in.ir"


@pytest.mark.parametrize("core", [False, True])
@pytest.mark.parametrize("batch", [1, 3])
def test_a_rule_replaces_every_match(core, batch):
    def forward(m, x):
        y = torch.cond(x.sum() > 0, lambda t: t.abs().log1p(), lambda t: t * 2, (x,))
        return y + x.exp().log1p_()

    x = randn(batch, 4)
    source = export(net(forward), x, core=core)
    result = rewrite(source, *applying(LOG1P), "--check")
    assert (counts(result)["log"], counts(result)["log1p"], counts(result)["log1p_"]) == (2, 0, 0)
    assert_close(source, result, x, more=[(-x,)])


@pytest.mark.parametrize(
    "saved",
    [
        LOG1P.replace("\n", "\r\n").encode("utf-8-sig"),
        LOG1P.encode("utf-16"),
        ("pt2opt 1\n# é\n\n" + LOG1P.replace("  ", "\t").replace("\n", "  # so\n\n")).encode(),
        LOG1P.replace("aten.", "torch.ops.aten.").replace("log1p(", "log1p.default(").encode(),
    ],
    ids=["windows", "utf-16", "comments", "spelled as in python"],
)
def test_a_file_as_people_save_it(saved):
    assert counts(rewrite(program("y = aten.log1p(x)"), *applying(saved))) == {"add": 1, "log": 1}


def test_a_file_in_utf16_without_a_mark_is_refused_as_that():
    flags = applying(LOG1P.encode("utf-16-le"))
    assert "UTF-16 without a byte order mark" in refusal(program("y = aten.log1p(x)"), *flags)


def test_a_wrong_rule_is_named_with_its_line_its_match_and_the_error():
    def forward(m, x):
        return x.log1p()

    source = export(net(forward), randn(2, 3))
    message = refusal(source, *applying("\n" + LOG1P.replace("x, 1", "x, 2")), status=1)
    assert "my.rules:2:6: rule log1p is wrong for 'log1p' (test_rules.py:" in message
    assert "with x: float32[2, 3] at " in message
    assert "the pattern gives" in message


@pytest.mark.parametrize(
    ("lines", "replacement", "cause"),
    [
        ("y = aten.relu6(x)", "y = aten.relu(x)", "gives 6 and"),
        ("y = aten.abs(x)", "y = aten.clone(x)", "the pattern gives"),
        ("y = aten.gelu(x)", 'y = aten.gelu(x, approximate="tanh")', "the pattern gives"),
        ("y = aten.ge.Scalar(x, 0)", "y = aten.gt.Scalar(x, 0)", "0, the pattern gives 1"),
        ("t = aten.sqrt(x); y = aten.square(t)", "y = aten.clone(x)", "gives nan"),
        ("y = aten.round(x)", "t = aten.add(x, 0.5); y = aten.floor(t)", "the pattern gives"),
        ("y = aten.softmax.int(x, 1)", "y = aten.softmax.int(x, 0)", "the pattern gives"),
        ("y = aten.neg(x)", "y = aten.t(x)", "float32[2, 3] by the pattern, but float32[3, 2]"),
        ("y = aten.neg(x)", "y = aten.signbit(x)", "but bool[2, 3]"),
        ("y = aten.neg(x)", "y = aten.mm(x, x)", "aten.mm.default fails"),
        ("y = aten.neg(x)", 'y = aten.sum.dim_IntList(x, "all")', "takes a list of ints"),
    ],
)
def test_each_kind_of_wrong_rule_is_refused(lines, replacement, cause):
    assert cause in refusal(program(lines), *rule(lines, replacement), status=1)


def test_a_rule_is_tried_on_each_type_that_it_meets():
    halving = rule("y = aten.div.Tensor_mode(x, 2, rounding_mode=_)", "y = aten.floor_divide(x, 2)")
    divide = 'aten.div.Tensor_mode({}, 2, rounding_mode="{}")'
    rewrite(program(f"y = {divide.format('x', 'floor')}", "x: int64[4]"), *halving)
    both = f"t = {divide.format('x', 'floor')}; y = {divide.format('t', 'trunc')}"
    assert "wrong for 'y'" in refusal(program(both, "x: int64[4]"), *halving, status=1)


def test_a_rule_is_tried_on_masks_that_are_all_true_or_all_false():
    for lines, number in (("y = aten.all(x)", False), ("y = aten.any(x)", True)):
        wrong = rule(lines, f"y = aten.full([], {number}, dtype=bool)")
        assert "is wrong" in refusal(program(lines, "x: bool[8, 64]"), *wrong, status=1)


def test_a_trial_keeps_to_what_a_condition_has_said():
    lines = "y = aten.index.Tensor(w, [i])"
    source = program(
        f"n = aten.sym_size.int(w, 0); i = aten.arange(n); {lines}", "w: float32[s0, 3]"
    )
    lookup = "y = aten.embedding(w, i)"
    assert "only the replacement fails" in refusal(source, *rule(lines, lookup), status=1)
    assert "embedding" in counts(rewrite(source, *rule(f"{lines}; where least(i) >= 0", lookup)))


def test_a_sum_can_lift_an_element_from_below_the_floor():
    source = program(
        "a = aten.where.Scalar(c, -8.0, 9.0); b = aten.add.Tensor(a, 4); y = aten.relu(b)",
        "c: bool[4]",
    )
    for least, applies in [(-4, True), (0, False)]:
        flags = rule(
            f"y = aten.relu(x); where least_above(x, -5) >= {least}", "y = aten.clamp(x, 0)"
        )
        assert ("clamp" in counts(rewrite(source, *flags))) == applies


def test_a_power_binds_more_tightly_than_a_minus():
    flags = rule("y = aten.mul(x, n); where n == -2 ** 2", "y = aten.div(x, 1 / n)")
    assert "div" in counts(rewrite(program("y = aten.mul.Tensor(x, -4)"), *flags))


def test_a_float_that_overflows_in_a_cast_has_no_bound():
    lines = "f = aten.where.Scalar(c, 1e30, 1.0); i = aten.to.dtype(f, int64); y = aten.relu(i)"
    needless = rule("y = aten.relu(x); where least(x) >= 0", "y = aten.clone(x)")
    assert "relu" in counts(rewrite(program(lines, "c: bool[4]"), *needless, "--check"))


def test_a_failed_check_blames_no_new_call_for_the_name_of_a_removed_one():
    source = program("neg = aten.neg(x); s = aten.sin(x); y = aten.mul.Tensor(s, 2)")
    _, wrong = rule("y = aten.sin(x)", "t = aten.abs(x); y = aten.neg(t)", "rule mine lossy")
    run = pt2opt("rewrite", source, "--dry-run", "-p", f"dce,{wrong}", "--check", status=1)
    assert "they part at 'y'" in run.stderr


def test_a_rule_is_tried_at_other_sizes():
    lines = "y = aten.mean.dim(x, [0])"
    wrong = rule(lines, "t = aten.slice(x, 0, 0, 4); y = aten.mean.dim(t, [0])")
    source = program(f"symbol s0 = 4; {lines}", "x: float32[s0, 3]")
    assert "float32[8, 3]" in refusal(source, *wrong, status=1)

    lines = "t = aten.unsqueeze(x, 2); y = aten.squeeze.dim(t, 2)"
    wrong = rule(lines, "t = aten.unsqueeze(x, 2); u = aten.squeeze(t); y = aten.clone(u)")
    assert "float32[1, 3]" in refusal(program(lines, "x: float32[s0, 3]"), *wrong, status=1)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_right_rule_passes_where_rounding_is_blown_up(dtype):
    lines = (
        "t = aten.t(x); s = aten.mm(x, t); u = aten.mul.Tensor(s, 3); y = aten.softmax.int(u, 1)"
    )
    steep = (
        "t = aten.t(x); u = aten.mul.Tensor(x, 3); s = aten.mm(u, t); y = aten.softmax.int(s, 1)"
    )
    crossed = (text.replace("aten.t(x)", "aten.t(z)") for text in (lines, steep))
    source = program(lines.replace("t(x)", "t(z)"), f"x: {dtype}[64, 512]; z: {dtype}[64, 512]")
    rewrite(source, *rule(*crossed), to="out.ir")
    assert "aten.mul.Tensor(x, 3)" in Path("out.ir").read_text()


def test_a_lossy_rule_is_not_tried_and_makes_the_check_lossy():
    source = export(net(lambda m, x: F.gelu(x)), randn(8, 8))
    flags = ("-p", f"apply-rules:file={EXAMPLES / 'quick_gelu.rules'}", "--check")
    rewrite(source, *flags, "--report", "report.json")
    assert read_json("report.json", "report")["checks"][0]["test"] == "lossy"
    assert "cosine" in refusal(source, *flags, "--min-cosine", "0.9999999", status=1)
    unmarked = (EXAMPLES / "quick_gelu.rules").read_text().replace(" lossy", "")
    assert "is wrong" in refusal(source, *applying(unmarked), status=1)

    idle = export(net(lambda m, x: x.relu()), randn(8, 8))
    assert "by the exact test" in pt2opt("rewrite", idle, "--dry-run", *flags).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rule swap\ny = aten.add(a, b)\n=>\ny = aten.add(b, a)", "rule swap (my.rules:1:6) never"),
        (
            "rule grow\ny = aten.add(a, b)\n=>\nt = aten.add(a, 0)\ny = aten.add(t, b)",
            "rule grow (my.rules:1:6) never settles",
        ),
        (
            "rule there\ny = aten.add(a, 1)\n=>\ny = aten.sub(a, -1)\n"
            "rule back\ny = aten.sub(a, -1)\n=>\ny = aten.add(a, 1)",
            "rules there (my.rules:1:6) and back (my.rules:5:6) never settle",
        ),
    ],
)
def test_rules_that_never_settle(text, cause):
    assert cause in refusal(program("y = aten.add.Tensor(x, 1)"), *applying(text), status=2)


def test_a_rule_may_move_a_call_along_a_whole_chain():
    steps = [f"v{i + 1} = aten.sin(v{i})" for i in range(400)]
    source = program("; ".join([*steps, "y = aten.neg(v400)"]), "v0: float32[2]")
    odd = rule("t = aten.sin(x); y = aten.neg(t)", "t = aten.neg(x); y = aten.sin(t)")
    assert "aten.neg(v0)" in rewrite(source, *odd, "--check", to="out.ir").read_text()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("aten.log1p(x)", "aten.log1p(x", "2:19: expected ',' or ')'"),
        ("aten.log1p(", "aten.logp1(", "2:7: there is no operator aten.logp1\n  did you mean"),
        ("aten.log1p(", "log1p(", "2:7: there is no pattern 'log1p' above"),
        ("log1p(x)", "log1p(x, 2)", "2:7: aten.log1p.default is given too many arguments"),
        ("x, 1)", "x, 1, alfa=1)", "4:7: aten.add.Tensor has no argument 'alfa'"),
        ("add.Tensor(x", "add.Tensor(z", "4:23: 'z' is not defined"),
        ("add.Tensor(x", "add_.Tensor(x", "4:7: aten.add_.Tensor writes to an argument"),
        ("aten.log(t)", "aten.log(aten.abs(t))", "5:16: calls do not nest"),
        ("aten.log(t)", "aten.log(y)", "5:16: 'y' is not defined"),
        ("y = aten.log(t)", "z = aten.log(t)", "2:3: the replacement does not define 'y'"),
        ("=>", "->", "3:1: expected a name"),
        ("=>\n", "", "'y' has a meaning already"),
        ("=>", "where rnk(x) == 2\n=>", "3:7: there is no function 'rnk'\n  did you mean 'rank'?"),
        ("  y = aten.log1p", "  u = aten.abs(x)\n  y = aten.log1p", "2:3: this line does not lead"),
        ("rule log1p", "", "2:3: expected 'rule' or 'pattern'"),
        ("rule log1p", "pt2opt 2\nrule log1p", "1:8: the rules are of version 2"),
        (
            "rule log1p",
            "pattern y = p(x)\ny = p(x)\nrule log1p",
            "2:5: a pattern cannot use itself",
        ),
        ("x, 1)", "x, " + "(" * 9999, "larger than the limit"),
    ],
    ids=range(18),
)
def test_a_mistake_is_shown_with_its_place(old, new, cause):
    assert cause in refusal(program("y = aten.neg(x)"), *applying(LOG1P.replace(old, new)))


def test_the_file_is_needed_and_is_never_overwritten():
    source = program("y = aten.log1p(x)")
    assert "needs a file" in refusal(source, "-p", "apply-rules", status=2)
    assert "absent.rules" in refusal(source, "-p", "apply-rules:file=absent.rules", status=4)
    Path("rules.ir").write_text(LOG1P)
    pt2opt("rewrite", source, "-o", "rules.ir", "-p", "apply-rules:file=rules.ir", status=2)
    assert Path("rules.ir").read_text() == LOG1P


def test_a_name_that_meets_a_number_is_left_with_a_warning():
    flags = rule("y = aten.sub.Tensor(a, b)", "t = aten.neg(b); y = aten.add.Tensor(a, t)")
    source = program("t = aten.sub.Tensor(x, 1); y = aten.sub.Tensor(t, x)")
    done = pt2opt("rewrite", source, "-o", "out.pt2", *flags, "--check", "--report", "report.json")
    assert "rule mine is not applied to 't'" in done.stderr
    assert [(remark["node"], remark["reason"]) for remark in kept()] == [("t", "failed")]
    assert counts("out.pt2") == {"sub": 1, "neg": 1, "add": 1}


def test_a_dynamic_size_is_read_when_the_program_runs():
    x = randn(3, 4)
    source = export(net(lambda m, x: torch.zeros_like(x) + x), x, dynamic_shapes=({0: Dim("n")},))
    flags = rule("y = aten.zeros_like(x, ...)", "y = aten.zeros(sizes(x), dtype=dtype(x))")
    result = rewrite(source, *flags, "--check")
    assert counts(result) == {"sym_size": 1, "zeros": 1, "add": 1}
    assert_close(source, result, x, more=[(randn(1, 4),), (randn(7, 4),)])


def test_an_operator_that_cannot_be_run_needs_a_lossy_rule():
    Path("in.ir").write_text(
        "operator lib.twice(x)\ninput x: float32[2]\ny: float32[2] = lib.twice(x)\nreturn y"
    )
    sides = "y = lib.twice(x)", "y = aten.add(x, x)"
    for heading, vouching, left in [
        ("rule mine lossy", (), "twice"),
        ("rule mine", ("--pure-op", "lib.*"), "twice"),
        ("rule mine lossy", ("--pure-op", "lib.*"), "add"),
    ]:
        assert counts(rewrite("in.ir", *rule(*sides, heading), *vouching)) == {left: 1}


def test_the_rules_of_a_release_still_read():
    rules = ROOT / "test/fixtures/rules-1/everything.rules"
    source = program("t = aten.mul.Tensor(x, 4); u = aten.abs(t); y = aten.sqrt(u)")
    result = rewrite(source, "-p", f"apply-rules:file={rules}", "--check")
    assert counts(result) == {"abs": 1, "pow": 1, "mul": 1}


@pytest.mark.parametrize("shape", [(1, 2), (3, 8)])
def test_the_examples_for_missing_operators(shape):
    def forward(m, x):
        tame = [x.abs().log1p(), x.expm1(), x.abs().log2(), torch.addcmul(x, x, x.sin(), value=3)]
        return *tame, F.softplus(x * 30, 2), F.mish(x), F.glu(x)

    x = randn(shape)
    source = export(net(forward), x)
    rules = EXAMPLES / "missing_operators.rules"
    result = rewrite(source, "-p", f"apply-rules:file={rules}", "--check")
    gone = {"log1p", "expm1", "log2", "addcmul", "softplus", "mish", "glu"}
    assert gone <= set(counts(source))
    assert not gone & set(counts(result))
    assert_close(source, result, x)


@pytest.mark.sweep
@pytest.mark.parametrize("core", [False, True])
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("table", ["stored", "indexed", "computed"])
def test_the_example_for_a_complex_rotary_embedding(table, dynamic, core):
    def forward(m, q, k):
        length = q.shape[1]
        if table == "computed":
            angles = torch.outer(torch.arange(length).float(), m.rates)
            turns = torch.polar(torch.ones_like(angles), angles)
        else:
            turns = m.turns[:length] if table == "stored" else m.turns[torch.arange(length)]
        turns = turns.to(q.device).view(1, length, 1, 4)
        pairs = (torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2)) for x in (q, k))
        return [torch.view_as_real(pair * turns).flatten(3).type_as(q) for pair in pairs]

    turns = nn.Buffer(torch.polar(torch.ones(16, 4), randn(16, 4)))
    args, shorter = ((randn(1, n, 2, 8), randn(1, n, 1, 8)) for n in (5, 2))
    shapes = {"dynamic_shapes": ({1: Dim("length", max=15)},) * 2} if dynamic else {}
    source = export(net(forward, turns=turns, rates=randn(4)), *args, core=core, **shapes)
    rules = EXAMPLES / "complex_rotary.rules"
    result = rewrite(source, "-p", f"apply-rules:file={rules},default", "--check")
    assert inspect(source)["complex_nodes"]
    assert inspect(result)["complex_nodes"] == []
    assert_close(source, result, *args, more=[shorter] if dynamic else [])


def test_rules_that_change_nothing_get_a_warning():
    for operator, is_warned in [(torch.log1p, False), (torch.exp, True)]:
        source = export(net(lambda m, x, f=operator: f(x)), randn(2).abs())
        done = pt2opt("rewrite", source, "--dry-run", *applying(LOG1P))
        assert ("no rule was applied" in done.stderr) == is_warned
