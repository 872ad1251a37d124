import json
from html.parser import HTMLParser
from pathlib import Path

import pytest
import torch
from helpers import (
    PROGRAM,
    SAMPLE,
    WEIGHTS_CONFIG,
    entries,
    export,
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
    assert "http" not in page.replace("http-equiv", "")


@pytest.fixture
def hostile():
    files = entries(SAMPLE)
    for entry in (PROGRAM, WEIGHTS_CONFIG):
        for name in ('"w"', '"matmul"'):
            files[entry] = files[entry].replace(name.encode(), json.dumps(HOSTILE + name).encode())
    return pack(files)


def test_names_stay_text_on_a_terminal(hostile):
    commands = [
        ["inspect", hostile, *flags]
        for flags in ([], ["--graph"], ["--json"], ["--dot"], ["--node", "*"])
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
    outputs = [pt2opt(*command) for command in commands] + [
        pt2opt("diff", SAMPLE, hostile, status=1)
    ]
    for done in outputs:
        text = done.stdout + done.stderr
        assert "<img src=x>" in text
        assert all(letter == "\n" or letter.isprintable() for letter in text)
    assert "<img src=x>\\\"'\\\\\\\\n" in outputs[3].stdout


def test_names_stay_text_in_html(hostile):
    class Page(HTMLParser):
        tags, text = (), ""

        def handle_starttag(self, tag, attrs):
            self.tags += (tag,)

        def handle_data(self, data):
            self.text += data

    rewrite(hostile, "-p", "default,trace", "--report", "r.html")
    page = Page()
    page.feed(Path("r.html").read_text())
    assert "img" not in page.tags
    assert page.tags.count("script") == 1
    assert "<img src=x>" in page.text
    assert "&lt;</script>" in page.text


def test_diff_tells_apart_the_calls_that_share_a_subgraph():
    @torch.compiler.nested_compile_region
    def region(x):
        return x.sin()

    module = net(lambda m, x: region(region(x)))
    torch.export.save(torch.export.export(module, (randn(3),), strict=True), "in.pt2")
    assert pt2opt("inspect", "in.pt2", "--graph").stdout.count("graph repeated_subgraph0(") == 2
    assert pt2opt("diff", "in.pt2", "in.pt2").stdout == "no differences\n"
