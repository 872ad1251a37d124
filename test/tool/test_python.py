"""The Python package, called as a user would call it. PyTorch runs what comes back."""

import collections
import contextlib
import copy
import gc
import os
import pickle
import pty
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import helpers
import manual
import pt2opt
import pytest
import torch
from helpers import SAMPLE, valid
from modules import net
from torch import nn
from torch.export import Dim
from torch.utils.data import DataLoader, TensorDataset


@pytest.fixture(autouse=True)
def scratch(monkeypatch):
    """However a call ends, it leaves no temporary file. A pipeline could not spell this name."""
    folder = Path("tmp: a,b").resolve()
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert list(folder.glob("pt2opt*")) == []


def mlp():
    layers = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 32))
    gain = nn.Buffer(torch.rand(32))
    return net(lambda m, x: m.layers(x) * m.gain.exp(), layers=layers, gain=gain).eval()


def exported(model):
    return torch.export.export(model, (torch.randn(4, 64),), dynamic_shapes=({0: Dim.AUTO},))


def batches(count=4):
    return [(torch.randn(8, 64),) for _ in range(count)]


def labelled():
    return DataLoader(TensorDataset(torch.randn(8, 64), torch.arange(8)), batch_size=4)


def test_a_program_comes_back_rewritten_and_the_given_one_stays():
    model, x = mlp(), torch.randn(1, 64)
    program = exported(model)
    before = str(program)
    result = pt2opt.rewrite(program, check=True)
    assert str(program) == before
    assert "exp" in before and "aten.exp" not in str(result.program)
    assert torch.equal(result.program.module()(x), model(x))
    assert valid(result.report, "report")["checks"][0]["test"] == "exact"
    assert os.listdir() == ["tmp: a,b"]


def test_it_gives_the_bytes_of_the_command():
    torch.export.save(exported(mlp()), "-in.pt2")
    Path("batches").mkdir()
    given = batches(12)
    for i, batch in enumerate(given):
        torch.save(batch, f"batches/{i}.pt")
    passes = "fast,quantize:for=x86:inputs=batches"
    expected = helpers.rewrite("./-in.pt2", "-p", passes, "--for", "x86").read_bytes()
    plain = helpers.rewrite("./-in.pt2", "-p", "fast,quantize", "--for", "x86").read_bytes()
    assert plain != expected

    rows = torch.cat([batch[0] for batch in given])
    for inputs in [
        given,
        iter(given),
        DataLoader(TensorDataset(rows), batch_size=8),
        rows.split(8),
        [{"x": x} for (x,) in given],
        [collections.UserDict(x=x.clone().requires_grad_()) for (x,) in given],
        [x.numpy() for (x,) in given],
        "batches",
        [Path(f"batches/{i}.pt") for i in range(12)],
    ]:
        pt2opt.rewrite("-in.pt2", "fast,quantize", target="x86", inputs=inputs, output="out.pt2")
        assert Path("out.pt2").read_bytes() == expected


def test_a_slice_is_saved_without_the_rest_of_its_data_set(scratch):
    sizes = []

    def slices():
        yield torch.zeros(100_000, 64)[:8]
        sizes.extend(path.stat().st_size for path in scratch.rglob("*.pt"))

    pt2opt.rewrite(exported(mlp()), inputs=slices(), check=True)
    assert len(sizes) == 1 and sizes[0] < 10_000


def test_the_check_runs_on_its_own_batches_or_else_on_those_that_calibrate():
    program = exported(mlp())
    shared = pt2opt.rewrite(program, "quantize", inputs=batches(2), check=True)
    own = pt2opt.rewrite(program, "quantize", inputs=batches(2), check_inputs=batches(5))
    calls = [result.report["checks"][0]["comparison"]["calls"] for result in (shared, own)]
    assert calls == [4, 10]
    assert "that calibrated" in shared.summary and "that calibrated" not in own.summary


def test_a_pass_keeps_the_inputs_that_it_names():
    torch.save(batches(1)[0], "own.pt")
    with pytest.warns(pt2opt.Pt2optWarning, match="no pass takes the batches"):
        pt2opt.rewrite(exported(mlp()), "quantize:inputs=own.pt", inputs=[(torch.zeros(3),)])


def test_passes_may_be_a_list_as_in_a_pipeline_file():
    torch.save(batches(1)[0], "a,b.pt")
    passes = ["default", {"name": "trace", "options": {"inputs": [Path("a,b.pt")]}}]
    result = pt2opt.rewrite(exported(mlp()), passes)
    assert result.report["passes"][-1]["name"] == "trace"
    assert "trace:" in result.summary


@pytest.mark.parametrize("passes", [None, "set-weights:partial=true,default"])
@pytest.mark.parametrize("is_path", [False, True])
def test_a_state_dict_is_set_before_anything_is_folded(passes, is_path):
    tuned, x = mlp(), torch.randn(3, 64)
    torch.save(tuned.state_dict(), "tuned.pt")
    state_dict = "tuned.pt" if is_path else tuned.state_dict(keep_vars=True)
    result = pt2opt.rewrite(exported(mlp()), passes, state_dict=state_dict)
    assert torch.equal(result.program.module()(x), tuned(x))
    assert [stage["name"] for stage in result.report["passes"]].count("set-weights") == 1


@pytest.mark.parametrize("output", ["out.pt2", "out.json", "out.ir"])
def test_the_result_outlives_its_output_file(output):
    model, x = mlp(), torch.randn(2, 64)
    result = pt2opt.rewrite(exported(model), output=Path(output))
    assert pt2opt.verify(exported(model), output)["equal"]
    Path(output).unlink()
    assert torch.equal(result.program.module()(x), model(x))


def test_a_result_can_be_saved_later_and_stands_for_its_program():
    program = exported(mlp())
    result = pt2opt.rewrite(program, output="out.pt2")
    written = Path("out.pt2").read_bytes()
    for path in ("later.pt2", "out.pt2"):
        result.save(path)
        assert Path(path).read_bytes() == written
    assert pt2opt.verify(program, result)["equal"]
    assert pt2opt.rewrite(result).report["before"] == result.report["after"]
    with pytest.raises(pt2opt.Error, match="No such file"):
        result.save("missing/out.pt2")
    assert sorted(os.listdir()) == ["later.pt2", "out.pt2", "tmp: a,b"]


def test_a_result_never_becomes_the_program_that_overwrites_its_output():
    result = pt2opt.rewrite(exported(mlp()), output="out.pt2")
    torch.export.save(exported(mlp()), "out.pt2")
    with pytest.raises(pt2opt.Error, match=r"out\.pt2: has been overwritten"):
        _ = result.program


def test_a_result_can_be_shared_by_threads_copied_and_pickled():
    model, x = mlp(), torch.randn(2, 64)
    result = pt2opt.rewrite(exported(model), output="out.pt2")
    names = [f"{i}.pt2" for i in range(8)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(result.save, names))
    assert {Path(name).read_bytes() for name in names} == {Path("out.pt2").read_bytes()}
    assert result.program is result.program
    copies = [copy.copy(result), pickle.loads(pickle.dumps(result))]
    del result
    for other in copies:
        assert torch.equal(other.program.module()(x), model(x))


def test_no_keyword_can_swallow_the_check():
    assert pt2opt.rewrite(SAMPLE, skip=True, check=1).report["checks"] != []
    with pytest.raises(pt2opt.Error, match="skip: is empty"):
        pt2opt.rewrite(SAMPLE, skip="", check=True)


def test_a_result_holds_no_file_once_it_is_gone():
    before = len(os.listdir("/proc/self/fd"))
    pt2opt.rewrite(SAMPLE)
    gc.collect()
    assert len(os.listdir("/proc/self/fd")) <= before


def test_one_program_of_several_is_chosen_by_name():
    from torch.export.pt2_archive._package import package_pt2

    models, x = {"model": mlp(), "other": mlp()}, torch.randn(2, 64)
    package_pt2("two.pt2", exported_programs={k: exported(m) for k, m in models.items()})
    result = pt2opt.rewrite("two.pt2", program_name="other")
    assert torch.equal(result.program.module()(x), models["other"](x))


def test_other_keywords_are_flags():
    program = exported(mlp())
    kept = pt2opt.rewrite(program, skip=["gain", "aten.relu"], threads=1, report="r.html")
    assert "aten.exp" in str(kept.program) and Path("r.html").exists()
    assert "aten.exp" in str(pt2opt.rewrite(program, freeze="constants", check=False).program)
    with pytest.raises(pt2opt.Error, match="did you mean '--max-growth'") as caught:
        pt2opt.rewrite(program, max_grow=0)
    assert caught.value.status == 2
    with pytest.raises(pt2opt.Error, match="dry run"):
        _ = pt2opt.rewrite(program, dry_run=True).program


def test_a_failed_check_raises_with_its_figures_and_writes_nothing():
    Path("out.pt2").write_text("earlier")
    with pytest.raises(pt2opt.CheckFailed, match="would pass with --min-snr") as caught:
        pt2opt.rewrite(exported(mlp()), "quantize", output="out.pt2", check=True, min_snr=90)
    assert "add ':min-snr=90' to it" in str(caught.value)
    failure = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(failure, pt2opt.Error)
    valid(failure.report, "report")
    assert 30 < valid(failure.figures, "verify")["outputs"][0]["snr_db"] < 90
    assert Path("out.pt2").read_text() == "earlier"


def test_a_program_that_its_target_would_get_wrong_is_an_error():
    program = exported(net(lambda m, x: m.drop(x), drop=nn.Dropout()).train())
    findings = pt2opt.inspect(program, target="xnnpack")["target"]["findings"]
    assert "training-mode" in [finding["kind"] for finding in findings]
    with pytest.raises(pt2opt.Error, match="dropout in training mode") as caught:
        pt2opt.rewrite(program, target="xnnpack")
    assert not isinstance(caught.value, pt2opt.CheckFailed)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: pt2opt.rewrite("missing.pt2"), "missing.pt2"),
        (lambda: pt2opt.rewrite(mlp()), "torch.export.export"),
        (lambda: pt2opt.rewrite(SAMPLE, "fsat"), "fast"),
        (lambda: pt2opt.rewrite(SAMPLE, inputs=iter([])), "has no batches"),
        (lambda: pt2opt.rewrite(SAMPLE, inputs=3), "got int"),
        (lambda: pt2opt.rewrite(SAMPLE, inputs=[(lambda: 0,)]), "cannot save batch 0"),
        (lambda: pt2opt.rewrite(exported(mlp()), "trace", inputs=[torch.ones(3)]), " inputs/0.pt"),
        (lambda: pt2opt.rewrite(exported(mlp()), "trace", inputs=labelled()), "any labels"),
        (lambda: pt2opt.inspect(SAMPLE, fail_on_op="aten.*"), "call"),
        (lambda: pt2opt.rewrite(SAMPLE, output=""), "output: is empty"),
        (lambda: pt2opt.rewrite(SAMPLE, ["cse"], pipeline_file="a.json"), "gives that already"),
        (lambda: pt2opt.diff(SAMPLE, "a\0b"), "null"),
    ],
)
def test_any_other_failure_is_an_error_that_names_its_cause(call, cause):
    with pytest.raises(pt2opt.Error, match=cause):
        call()


def test_a_fault_of_the_data_loader_stays_its_own():
    with pytest.raises(ZeroDivisionError):
        pt2opt.rewrite(SAMPLE, inputs=((torch.ones(1 // n),) for n in (1, 0)))


def test_warnings_are_pythons_and_nothing_is_printed(capfd):
    with pytest.warns(pt2opt.Pt2optWarning, match="--skip nothing matches nothing") as seen:
        pt2opt.rewrite(SAMPLE, skip="nothing")
    assert seen[0].filename == __file__
    assert capfd.readouterr() == ("", "")


def test_a_model_in_16_bits_is_told_why_nothing_was_quantized():
    program = torch.export.export(mlp().bfloat16(), (torch.randn(4, 64).bfloat16(),))
    with pytest.warns(pt2opt.Pt2optWarning, match="bfloat16; export the model in float32"):
        pt2opt.rewrite(program, "quantize:bits=4", target="xnnpack")


def test_the_other_commands_give_their_json():
    a, b = exported(mlp()), exported(mlp())
    assert valid(pt2opt.inspect(a, cost=True), "inspect")["cost"]["flops"] == 2 * 4 * 64 * 96
    assert valid(pt2opt.verify(a, a, inputs=batches()), "verify")["equal"]
    assert not pt2opt.verify(a, b)["equal"]
    assert valid(pt2opt.diff(a, b), "diff") != pt2opt.diff(a, a)
    assert valid(pt2opt.bench(a, b, inputs=torch.ones(2, 64), runs=5), "bench")["speedup"] > 0


def test_a_result_shows_its_summary_as_text():
    layer = nn.Linear(64, 64)
    model = net(lambda m, x: getattr(m, "<b>")(x), **{"<b>": layer})
    result = pt2opt.rewrite(exported(model), "quantize", print_after="quantize")
    assert "stored bytes" in repr(result) and "<b>" in repr(result)
    assert "stored bytes" in result._repr_html_() and "<b>" not in result._repr_html_()


def python(script, **options):
    return subprocess.Popen([sys.executable, "-c", script], env=manual.on_path(), **options)


def test_a_fresh_process_loads_quantized_calls_and_imports_pytorch_only_for_that():
    torch.export.save(torch.export.export(mlp(), batches(1)[0]), "in.pt2")
    torch.save(batches(1)[0], "batch.pt")
    script = """if True:
        import sys, pt2opt
        result = pt2opt.rewrite("in.pt2", "quantize:search=false", target="tosa", inputs="batch.pt")
        assert "torch" not in sys.modules
        assert "quantized_decomposed" in str(result.program)"""
    assert python(script).wait() == 0


def test_a_full_disk_is_an_error_and_no_abort():
    script = """if True:
        import resource, sys, torch, pt2opt
        program = torch.export.export(torch.nn.Linear(512, 512), (torch.ones(512),))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        try:
            pt2opt.rewrite(program)
        except pt2opt.Error as error:
            assert "TMPDIR" in str(error)
        else:
            sys.exit(1)"""
    assert python(script).wait() == 0


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_only_in_a_terminal(is_terminal):
    ours, theirs = pty.openpty() if is_terminal else os.pipe()
    script = f"import pt2opt; pt2opt.bench({str(SAMPLE)!r}, runs=5)"
    assert python(script, stderr=theirs).wait() == 0
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as stream:
        shown = stream.read(4096)
    assert (b"bench [" in shown) == is_terminal


def tool_at_work(parent):
    """Its process, once that has opened its output and waits for a batch that never comes."""
    children = Path(f"/proc/{parent.pid}/task/{parent.pid}/children")
    writer = os.open("never.pt", os.O_WRONLY)
    return int(children.read_text()), writer


@pytest.mark.parametrize(
    ("victim", "number", "raised"),
    [
        ("python", signal.SIGINT, "KeyboardInterrupt"),
        ("tool", signal.SIGKILL, "Error: pt2opt was ended by SIGKILL"),
    ],
)
def test_a_signal_ends_the_call_and_not_python(victim, number, raised):
    os.mkfifo("never.pt")
    script = f"""if True:
        import signal, pt2opt
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            pt2opt.rewrite({str(SAMPLE)!r}, "trace", inputs="never.pt", output="out.pt2")
        except BaseException as error:
            print(f"{{type(error).__name__}}: {{error}}")"""
    parent = python(script, stdout=subprocess.PIPE, text=True)
    tool, writer = tool_at_work(parent)
    os.kill(parent.pid if victim == "python" else tool, number)
    assert parent.communicate(timeout=60)[0].startswith(raised)
    os.close(writer)
    assert not Path(f"/proc/{tool}").exists()
    assert sorted(os.listdir()) == ["never.pt", "tmp: a,b"]


def test_the_tool_ends_when_python_is_killed(scratch):
    os.mkfifo("never.pt")
    parent = python(f"import pt2opt; pt2opt.rewrite({str(SAMPLE)!r}, 'trace', inputs='never.pt')")
    _, writer = tool_at_work(parent)
    parent.kill()
    parent.wait()
    # A pipe reports an error to its writer once its reader is gone.
    poller = select.poll()
    poller.register(writer, select.POLLERR)
    assert poller.poll(60_000) == [(writer, select.POLLERR)]
    os.close(writer)
    shutil.rmtree(next(scratch.glob("pt2opt*")))
