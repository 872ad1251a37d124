import differing_pairs
import pytest
import random_programs


@pytest.mark.sweep
@pytest.mark.parametrize("first", range(0, 40, 10))
def test_random_programs_behave_as_before(first):
    valid = sum(random_programs.check(seed) for seed in range(first, first + 10))
    assert valid >= 10 * random_programs.LEAST_VALID_SHARE


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(len(differing_pairs.TWISTS)), ids=differing_pairs.TWISTS)
def test_verify_agrees_with_pytorch_on_a_pair(seed):
    assert differing_pairs.check(seed)
