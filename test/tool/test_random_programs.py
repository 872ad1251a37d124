import pytest
import random_programs


@pytest.mark.parametrize("first", range(0, 24, 6))
def test_random_programs_behave_as_before(first):
    assert sum(random_programs.check(seed) for seed in range(first, first + 6)) >= 2
