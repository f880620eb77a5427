import pytest

from generules.learn.kernels import map_sharing_threads


@pytest.mark.parametrize(
    ("n_jobs", "threads"), [(1, "11111"), (2, "11112"), (4, "11114"), (8, "11111"), (10, "22222")]
)
def test_a_last_round_shares_the_threads_that_would_be_idle(n_jobs, threads):
    found = map_sharing_threads(lambda item, n: (item, str(n)), "abcde", n_jobs)
    assert found == list(zip("abcde", threads, strict=True))
