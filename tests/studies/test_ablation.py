import pytest
from helpers import write_file
from tiny_trunk import TinyTrunk

from dawn_jax.training.checkpoints import Checkpoints
from dawn_jax.trunks import TRUNKS

STUDY = """
tracker = "wisard"
data = ["{data}"]
seeds = 3

[settings]
radius = 6

[variants]
itself.settings = {{}}
narrow.settings.radius = 1
"""


def test_identical_variant_is_noise_and_planted_effect_is_significant(cli, synthetic_data, tmp_path):
    rows = cli.json(
        "ablate", write_file(tmp_path / "study.toml", STUDY.format(data=synthetic_data)), "--out", tmp_path / "out"
    )["rows"]
    assert [(row["variant"], row["verdict"]) for row in rows] == [
        ("base", ""),
        ("itself", "cannot be told from noise"),
        ("narrow", "worse"),
    ]
    assert rows[2]["difference"]["value"] == pytest.approx(rows[2]["score"] - rows[0]["score"])
    assert "narrow" in (tmp_path / "out" / "index.html").read_text()


def test_ablation_trains_missing_models_once(cli, synthetic_data, tmp_path, monkeypatch):
    monkeypatch.setitem(TRUNKS, "tiny", TinyTrunk)
    sizes = "search_size = 65, target_size = 33, template_cells = 3, foreground = false, background = false"
    write_file(
        tmp_path / "recipe.toml", f'steps = 2\nbatch = 1\nclips.frames = 1\narchitecture = {{trunk = "tiny", {sizes}}}'
    )
    variants = "[variants]\nlonger.train.steps = 3\nloose.settings.window = 0"
    data = f'data = ["{synthetic_data}"]'
    study = write_file(
        tmp_path / "study.toml",
        f'tracker = "dawn"\nrecipe = "recipe.toml"\n{data}\ntrain_{data}\n{variants}',
    )
    first = cli.json("ablate", study, "--out", tmp_path / "out")
    assert len(list((tmp_path / "out" / "models").iterdir())) == 2
    monkeypatch.setattr(Checkpoints, "save", lambda *arguments: pytest.fail("it trained again"))
    assert cli.json("ablate", study, "--out", tmp_path / "out")["rows"] == first["rows"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("narrow", '"../up"', "cannot be called"),
        ("seeds", "seed", "did you mean 'seeds'"),
        ("radius = 1", "radius = 0", "[1, 64]"),
    ],
)
def test_invalid_study_writes_nothing(cli, synthetic_data, tmp_path, old, new, cause):
    study = write_file(tmp_path / "study.toml", STUDY.format(data=synthetic_data).replace(old, new))
    assert cause in cli.error("ablate", study, "--out", tmp_path / "out") and not (tmp_path / "out").exists()
