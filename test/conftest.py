import logging

import pytest
import torch


@pytest.fixture(autouse=True)
def _own_folder_and_seed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logging.disable(logging.WARNING)
    torch.manual_seed(0)
    torch.compiler.reset()
