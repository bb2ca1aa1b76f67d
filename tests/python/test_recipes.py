import sys

import pytest
from conftest import blocks_under, run, try_recipe


@pytest.mark.parametrize("heading", ["An event store", "A log archive", "Change capture"])
def test_a_recipe_prints_what_it_shows(heading):
    try_recipe(heading)


def test_the_readmes_example_runs():
    example = dict(blocks_under("README.md", "From Python"))["python"]
    assert run(sys.executable, "-c", example) == "0 C-17 120\n"
