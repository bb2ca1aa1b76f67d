import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import sluice

SOURCE_TREE = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stream():
    with sluice.open("events") as opened:
        yield opened


def run(*words, text=None):
    done = subprocess.run(words, input=text, text=True, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def bodies(records):
    return [record.body for record in records]


def blocks_under(page, heading):
    """The language and the text of each fenced block in a section."""
    section = (SOURCE_TREE / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"^```(\w+)\n(.*?)^```$", section, re.M | re.S)


def try_recipe(heading):
    """Runs its blocks in order. A text block is what those before it have printed."""
    printed = ""
    checks = 0
    for language, text in blocks_under("docs/guides/recipes.md", heading):
        if language == "text":
            assert printed == text
            printed = ""
            checks += 1
        elif language == "python":
            printed += run(sys.executable, "-c", text)
        else:
            printed += run("bash", "-euo", "pipefail", "-c", text)
    assert checks > 0 and printed == "" and os.listdir()
