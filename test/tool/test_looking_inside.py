import json
from html.parser import HTMLParser
from pathlib import Path

import pytest
import torch
from helpers import (
    PROGRAM,
    SAMPLE,
    WEIGHTS_CONFIG,
    cost,
    entries,
    export,
    graph_of,
    inspect,
    pack,
    pt2opt,
    read_json,
    rewrite,
    valid,
)
from modules import buffer, net
from torch import nn, randn
from torch.export import Dim

HOSTILE = "<img src=x>\"'\\\n\x1b[31m\x9b&lt;</script>"


def test_inspect_on_one_screen():
    module = net(
        lambda m, x: torch.fft.rfft(m.layer(x)).abs(), layer=nn.Linear(4, 4), spare=buffer(2)
    )
    module.tied = module.layer.weight
    source = export(module, randn(3, 4), dynamic_shapes=({0: Dim("n", min=3, max=9)},))
    text = pt2opt("inspect", source).stdout
    for words in (
        "exported by PyTorch 2.14",
        "dialect TRAINING",
        "3 <= s",
        "tied: ",
        "spare",
        "complex tensors: fft_rfft, abs_1",
    ):
        assert words in text
    assert len(text.splitlines()) <= 40
    summary = inspect(source)
    assert list(summary["ranges"].values()) == [{"min": 3, "max": 9}]
    assert summary["bytes_by_dtype"] == {"float32": 88}


def test_neighbourhoods():
    near = pt2opt("inspect", SAMPLE, "--node", "gt", "--depth", "1").stdout
    assert [line.split(":")[0] for line in near.splitlines() if " = aten." in line] == [
        "arange",
        "gt",
        "masked_fill",
    ]
    assert "# <stdin>:" in near
    drawing = pt2opt("inspect", SAMPLE, "--dot", "--node", "aten.linear", "--depth", "0").stdout
    assert drawing.count("aten.") == 2
    assert drawing.count("subgraph cluster") == 2
    assert (
        "did you mean 'softmax'" in pt2opt("inspect", SAMPLE, "--node", "softmx", status=2).stderr
    )


def diff(a, b, status=1):
    return valid(json.loads(pt2opt("diff", a, b, "--json", status=status).stdout), "diff")


def test_diff():
    assert diff(SAMPLE, rewrite(SAMPLE, "-p", "none", to="same.json"), status=0)["equal"]
    found = diff(SAMPLE, rewrite(SAMPLE))
    assert found["operators"]["aten.t.default"] == {"before": 1, "after": 0}
    assert "w" in [tensor["name"] for tensor in found["tensors"]["removed"]]
    assert "matmul" in [node["name"] for node in found["nodes"]["changed"]]

    layer = nn.Linear(4, 4)
    a = export(layer, randn(4), to="a.pt2")
    layer.bias.data[3] += 1
    found = diff(a, export(layer, randn(4), to="b.pt2"))
    assert [tensor["name"] for tensor in found["tensors"]["changed"]] == ["bias"]
    assert "input 0" in pt2opt("diff", a, export(layer, randn(2, 4)), status=1).stdout


def test_reports():
    rewrite(
        SAMPLE,
        "--freeze",
        "buffers",
        "-p",
        "default,trace",
        "--report",
        "r.json",
        "--report",
        "r.html",
    )
    report = read_json("r.json", "report")
    assert (report["before"]["calls"], report["after"]["calls"]) == (
        inspect(SAMPLE)["calls"],
        inspect("out.pt2")["calls"],
    )
    remarks = {remark["node"]: remark for remark in report["remarks"]}
    assert (remarks["t"]["reason"], remarks["t"]["remedy"]) == ("not-frozen", "--freeze all")
    assert (remarks["add"]["action"], remarks["add"]["sources"]) == ("folded", ["scale"])
    page = Path("r.html").read_text()
    assert "Value ranges" in page
    assert "Not checked" in page
    assert "http" not in page.replace("http-equiv", "")


def test_a_report_leads_with_the_verdict_and_the_culprit():
    def forward(m, x):
        return m.layers(x * (m.w @ m.w)), (x.sqrt() + 1).cos()

    layers = nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)).eval()
    layers[1].running_var.uniform_(0.5, 2)
    source = export(net(forward, layers=layers, w=nn.Parameter(randn(8, 8) / 8)), randn(1, 3, 8, 8))
    reports = ["--report", "r.json", "--report", "r.html"]
    result = rewrite(source, "-p", "default,fold-batch-norm,trace", "--check", *reports)
    report = read_json("r.json", "report")
    assert report["cost"] == {"before": cost(source), "after": cost(result)}
    assert report["cost"]["before"]["flops"] - report["cost"]["after"]["flops"] == 2 * 8**3
    (check,) = report["checks"]
    assert (check["test"], valid(check["comparison"], "verify")["equal"]) == ("rounding", True)
    assert valid(report["traces"]["model"], "findings")["culprits"][0]["node"] == "sqrt"
    assert any("m.w @ m.w" in remark["source"] for remark in report["remarks"])
    page = Path("r.html").read_text()
    answers = ["passed the rounding test", "0.999999", "sqrt (aten", "x.sqrt()", "FLOPs by module"]
    assert sorted(answers, key=page.index) == answers


@pytest.fixture
def hostile():
    files = entries(SAMPLE)
    for entry in (PROGRAM, WEIGHTS_CONFIG):
        for name in ('"w"', '"matmul"'):
            files[entry] = files[entry].replace(name.encode(), json.dumps(HOSTILE + name).encode())
    document = json.loads(files[PROGRAM])
    for node in graph_of(document)["nodes"]:
        node["metadata"]["nn_module_stack"] = f"L,{HOSTILE.replace(';', '')}],Net"
        node["metadata"]["stack_trace"] = f'File "<img src=x>", line 1, in f\n  {HOSTILE}'
    return pack(files | {PROGRAM: json.dumps(document)})


def test_names_stay_text_on_a_terminal(hostile):
    commands = [
        ["inspect", hostile, *flags]
        for flags in ([], ["--graph"], ["--json"], ["--dot"], ["--node", "*"], ["--cost"])
    ]
    commands.append(
        [
            "rewrite",
            hostile,
            "--dry-run",
            "-v",
            "--freeze",
            "constants",
            "--print-after",
            "all",
            "-p",
            "default,trace:threshold=0",
        ]
    )
    commands += [["trace", hostile, "--threshold", "0"], ["bench", hostile, "--runs", "5"]]
    outputs = [pt2opt(*command) for command in commands] + [
        pt2opt("diff", SAMPLE, hostile, status=1)
    ]
    for done in outputs:
        text = done.stdout + done.stderr
        assert "<img src=x>" in text
        assert all(letter == "\n" or letter.isprintable() for letter in text)
    assert "<img src=x>\\\"'\\\\\\\\n" in outputs[3].stdout


@pytest.mark.parametrize(
    "command",
    [
        ["rewrite", "--dry-run", "--check", "-p", "default,trace"],
        ["inspect"],
        ["trace"],
        ["bench", "--runs", "5"],
    ],
    ids=lambda command: command[0],
)
def test_names_stay_text_in_html(hostile, command):
    class Page(HTMLParser):
        tags, text = (), ""

        def handle_starttag(self, tag, attrs):
            self.tags += (tag,)

        def handle_data(self, data):
            self.text += data

    pt2opt(command[0], hostile, *command[1:], "--report", "r.html")
    page = Page()
    page.feed(Path("r.html").read_text())
    assert "img" not in page.tags
    assert page.tags.count("script") == 1
    assert "<img src=x>" in page.text
    assert "&lt" in page.text
    assert "</script>" in page.text


def test_diff_tells_apart_the_calls_that_share_a_subgraph():
    @torch.compiler.nested_compile_region
    def region(x):
        return x.sin()

    module = net(lambda m, x: region(region(x)))
    torch.export.save(torch.export.export(module, (randn(3),), strict=True), "in.pt2")
    assert pt2opt("inspect", "in.pt2", "--graph").stdout.count("graph repeated_subgraph0(") == 2
    assert pt2opt("diff", "in.pt2", "in.pt2").stdout == "no differences\n"
