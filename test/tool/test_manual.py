"""The README, the docs and the examples of the help say what is so."""

import json
import re
import shutil
from pathlib import Path

import manual
import pytest
from helpers import ROOT, commands, flags_in, pt2opt
from manual_files import make_files

EACH_PAGE = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        make_files()
    return folder


@pytest.mark.parametrize("page", manual.pages_for(None), ids=lambda page: page.name)
def test_the_commands_of_a_page_run(page, files):
    shutil.copytree(files, ".", dirs_exist_ok=True)
    manual.follow(page)


@pytest.mark.parametrize("target", ["make test-ecosystem", "make test-install", "make test-arm"])
def test_a_slower_target_runs_what_is_left_to_it(target):
    tests = "".join(path.read_text() for path in (ROOT / "test/slow").glob("test_*.py"))
    for page in manual.pages_for(target):
        assert f'manual.follow(ROOT / "{page.relative_to(ROOT)}", "{target}"' in tests


@EACH_PAGE
def test_what_the_prose_names_exists(page):
    """Half of the pages have no command to run, but they name flags, passes and their options."""
    prose = manual.BLOCK.sub("", page.read_text())
    helps = "".join(pt2opt(name, "--help").stdout for name in commands()) + pt2opt("--help").stdout
    assert set(re.findall(r"`(--[a-z][a-z0-9-]+)", prose)) <= flags_in(helps)
    table = json.loads(pt2opt("passes", "--json").stdout)
    options = {
        one["name"]: {option["name"] for option in one["options"]} for one in table["passes"]
    }
    for name, settings in re.findall(r"[`, ]([a-z-]+)((?::[a-z-]+=[^:,` ]*)+)", prose):
        assert set(re.findall(r":([a-z-]+)=", settings)) <= options[name]


@pytest.mark.parametrize(
    "block",
    [
        "```sh\npt2opt inspect missing.pt2\n```",
        "```sh\npt2opt --version  # exits with 1\n```",
        "```console\n$ pt2opt --version\nanother tool\n```",
        "```python\nassert False\n```",
        "```text\nnothing to run\n```",
    ],
)
def test_a_wrong_page_fails(block):
    Path("page.md").write_text(block)
    with pytest.raises(AssertionError):
        manual.follow(Path("page.md"))


@EACH_PAGE
def test_no_command_escapes_the_tests(page):
    targets = re.findall(r"^([a-z0-9-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for block in manual.blocks_of(page):
        assert block.language, block.text
        assert block.run_by in (None, *(f"make {target}" for target in targets))
    prose = manual.BLOCK.sub("", page.read_text())
    assert not re.findall(r"^ *pt2opt \S+ \S+\.(?:pt2|json|ir) .*|^ +```", prose, re.MULTILINE)
    assert set(re.findall(r"`make ([a-z0-9-]+)", prose)) <= set(targets)


def test_the_examples_of_the_help_run(files):
    for words in ([], *([command] for command in commands())):
        shutil.copytree(files, ".", dirs_exist_ok=True)
        examples = re.search(r"^Examples:\n((?:  .*\n)+)", pt2opt(*words, "--help").stdout, re.M)
        for example in examples[1].splitlines():
            finds_a_difference = example.startswith("  pt2opt diff")
            manual.run_command(f"{example} # exits with {int(finds_a_difference)}")


def test_the_pass_reference_is_current():
    generated = pt2opt("passes", "--markdown").stdout
    assert (ROOT / "docs/reference/passes.md").read_text() == generated, "run `make docs`"


def test_the_command_reference_has_exactly_the_flags():
    helps = [pt2opt(*words, "--help").stdout for words in ([], *([name] for name in commands()))]
    assert flags_in((ROOT / "docs/reference/commands.md").read_text()) == flags_in("".join(helps))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", manual.BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@EACH_PAGE
def test_links_lead_somewhere(page):
    prose = manual.BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"
