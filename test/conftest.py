import logging
from collections import Counter

import pytest
import torch
from haste import hasten_pytorch

# A prime, so that the cases that are picked differ in every parameter.
SWEEP_STRIDE = 7


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` takes a few cases of each sweep, and `make test-sweeps` the rest."""
    seen = Counter()
    for item in items:
        if item.get_closest_marker("sweep"):
            if seen[item.function] % SWEEP_STRIDE:
                item.add_marker("rest_of_sweep")
            seen[item.function] += 1


def pytest_collectstart():
    """Tables of cases draw their weights and inputs on import, before any fixture runs."""
    torch.manual_seed(0)


def pytest_collection_finish():
    hasten_pytorch()


@pytest.fixture(autouse=True)
def _own_folder_and_seed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logging.disable(logging.WARNING)
    torch.manual_seed(0)
    torch.compiler.reset()
