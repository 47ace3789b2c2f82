"""Runs the manual's examples: every block marked `python` or `sh`, in order, in one directory per page."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import write_video

from jaxtrack import load_dataset

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    ROOT / "data" / "README.md",
    ROOT / "experiments" / "README.md",
]


def find_code_blocks(page):
    return re.findall(r"^```(python|sh|toml)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if find_code_blocks(page)], ids=lambda page: page.name)
def test_examples(page, cli, synthetic_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(synthetic_data, "my-data")
    shutil.copytree(ROOT / "docs" / "examples", "examples")
    write_video("clip.mp4", list(map(load_dataset(synthetic_data).sequences[0].images.read, range(30))))
    names = {}
    for language, text in find_code_blocks(page):
        if language == "python":
            exec(text, names)
        elif language == "toml":  # its first line is a comment with the file's name
            Path(text.split()[1]).write_text(text)
        else:
            for program, *arguments in (
                shlex.split(line, comments=True) for line in text.replace("\\\n", "").splitlines()
            ):
                assert program == "jaxtrack" and cli(*arguments)
    if page.name == "extending.md":
        manifest = json.loads(Path("rule-study/runs/gated-average/data1/run.json").read_text())
        assert (manifest["tracker"], manifest["plugins"]) == ("dawn-lite", {"write_rule": "gated_average"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_functions_exist(page):
    import pkgutil

    text = page.read_text(encoding="utf-8")
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for name in re.findall(r"`((?:dawn_jax|wisard_jax|jaxtrack)(?:\.\w+)+)`", text):
        if name not in (
            "jaxtrack.trackers",
            "jaxtrack.trainers",
            "jaxtrack.commands",
            "jaxtrack.plugins",
        ):  # entry-point groups
            pkgutil.resolve_name(name)
