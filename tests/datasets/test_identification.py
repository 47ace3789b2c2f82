"""Which benchmark a directory is, the readers of the later benchmarks, and that `data check` agrees with `eval`."""

import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from helpers import format_rows, make_translating_sequence, write_file, write_images, write_video
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxtrack import InputError, evaluate, load_benchmark, load_dataset, load_tracker
from jaxtrack.datasets.layouts.common import load_metadata
from jaxtrack.protocols import get_benchmark
from jaxtrack.protocols.checking import check_dataset

SEQUENCE = make_translating_sequence(frame_count=4, size=(64, 48))
IMAGES = SEQUENCE.frames.images
BOXES = SEQUENCE.boxes
ZERO_BASED = format_rows(BOXES)
ONE_BASED = format_rows(BOXES + [1, 1, 0, 0])
CORNERS = np.hstack([BOXES[:, :2], BOXES[:, :2] + BOXES[:, 2:]])
CVAT = "".join('<box frame="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format(i, *row) for i, row in enumerate(CORNERS))
POINTS = [
    {"frame": i + 1, "enabled": not i} | dict(zip(["x", "y", "width", "height"], 100 * BOXES[i] / [64, 48, 64, 48]))
    for i in (0, 3)
]
TASKS = [{"data": {"video": "/0a1b2c3d-a.mp4"}, "annotations": [{"result": [{"value": {"sequence": POINTS}}]}]}]
VISDRONE = "uav0000001_00000_s"

# Each has the benchmark, the dataset's name, where the frames are, and its text files.
LAYOUTS = {
    "tc128": ("tc128", "TC128", "A_ce/img", {"A_ce/A_ce_gt.txt": ONE_BASED, "A_ce/A_ce_frames.txt": "1,4"}),
    "nfs": (
        "nfs",
        "NfS 30 fps",
        "a/30/a",
        {"a/30/a.txt": "".join('0 {} {} {} {} 1 0 0 0 "a b"\n'.format(*row) * 8 for row in CORNERS)},
    ),
    "dtb70": ("dtb70", "DTB70", "Yacht2/img", {"Yacht2/groundtruth_rect.txt": ONE_BASED}),
    "otb": ("otb", "OTB-100", "Deer/img", {"Deer/groundtruth_rect.txt": ONE_BASED}),
    "otb-like": ("generic", "root", "mine/img", {"mine/groundtruth_rect.txt": ONE_BASED}),
    "tlp": (
        "tlp",
        "TLP",
        "A/img",
        {"A/groundtruth_rect.txt": format_rows([[i + 1, *box, 0] for i, box in enumerate(BOXES)])},
    ),
    "tnl2k": ("tnl2k", "TNL2K test", "A/imgs", {"A/groundtruth.txt": ONE_BASED, "A/language.txt": "a patch"}),
    "uav20l": ("uav20l", "UAV20L", "data_seq/UAV123/bird1", {"anno/UAV20L/bird1.txt": ONE_BASED}),
    "visdrone": ("visdrone-sot", "VisDrone-SOT", f"sequences/{VISDRONE}", {f"annotations/{VISDRONE}.txt": ONE_BASED}),
    "got10k": ("got10k", "root", "a", {"a/groundtruth.txt": ZERO_BASED, "a/cover.label": "8\n" * 4}),
    "vot": ("vot", "root", "a/color", {"a/groundtruth.txt": ZERO_BASED, "a/occlusion.tag": "0\n"}),
    "mot": (
        "generic",
        "root",
        "a/img1",
        {"a/gt/gt.txt": format_rows([[i + 1, 1, *box + [1, 1, 0, 0], 1] for i, box in enumerate(BOXES)])},
    ),
    "cvat": (
        "generic",
        "root",
        "images",
        {"annotations.xml": f'<annotations><track id="0">{CVAT}</track></annotations>'},
    ),
    "label-studio": ("generic", "root", "a.mp4", {"export.json": json.dumps(TASKS)}),
    "own": ("generic", "root", "a.mp4", {"a.txt": ZERO_BASED}),
    "frame-column": (
        "generic",
        "root",
        "a",
        {"a.csv": "frame,x,y,w,h\n" + format_rows([[i, *BOXES[i]] for i in (2, 0, 3, 1)])},
    ),
}


def write_layout(directory, name):
    root = directory / "root"
    *_, frames, files = LAYOUTS[name]
    for path, text in files.items():
        write_file(root / path, text)
    write_video(root / frames, IMAGES) if frames.endswith(".mp4") else write_images(root / frames, IMAGES)
    return root


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_is_identified_and_read(tmp_path, name):
    dataset = load_dataset(write_layout(tmp_path, name))
    assert (get_benchmark(dataset).name, dataset.name) == LAYOUTS[name][:2]
    np.testing.assert_allclose(dataset.sequences[0].boxes, BOXES)
    assert check_dataset(dataset) == 4


def replace_line(index, text):
    def damage(path):
        lines = path.read_bytes().split(b"\n")
        lines[index % len(lines)] = text
        path.write_bytes(b"\n".join(lines))

    return damage


DAMAGES = [
    Path.unlink,
    lambda path: shutil.rmtree(path.parent),
    lambda path: path.write_bytes(b""),
    lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    lambda path: path.write_bytes(path.read_bytes() * 2),
    lambda path: path.write_bytes(path.read_bytes().replace(b"2", b"92", 1)),
    *(replace_line(index, text) for index in (0, 2) for text in (b"NaN,NaN,NaN,NaN", b"0,0,0,0", b"900,9,9,9", b"x")),
]


@settings(max_examples=200)
@given(st.sampled_from(list(LAYOUTS)), st.sampled_from(DAMAGES), st.integers(0, 20), st.booleans())
def test_data_check_passes_exactly_when_eval_runs(name, damage, file_index, is_label):
    def succeeds(function):
        with suppress(InputError, FileNotFoundError):
            function(load_dataset(root))
            return True
        return False

    with tempfile.TemporaryDirectory() as directory:
        root = write_layout(Path(directory), name)
        files = sorted(path for path in root.rglob("*.*") if (path.suffix not in (".png", ".mp4")) == is_label)
        damage(files[file_index % len(files)])
        assert succeeds(check_dataset) == succeeds(lambda dataset: evaluate(load_tracker("template"), dataset))


@pytest.mark.parametrize(
    ("rows", "first", "labeled"),
    [([2, 1], 1, [0, 1]), ([0, 3], 0, [0, 3]), ([2, 4], 1, [0, 2]), ([11, 13], 1, [0, 2])],
)
def test_frame_column_is_honored(tmp_path, rows, first, labeled):
    """Frames count from 0, unless their numbers fit the video only from 1, or from its first image's."""
    write_images(tmp_path / "a", IMAGES, first=10)
    write_file(tmp_path / "a.csv", "frame,x,y,w,h\n" + format_rows([[row, 1, 2, 3, 4] for row in rows]))
    (sequence,) = load_dataset(tmp_path).sequences
    assert (sequence.frames.first, len(sequence), np.flatnonzero(sequence.present).tolist()) == (
        first,
        4 - first,
        labeled,
    )


def test_late_first_box_scores_results_of_either_length(cli, tmp_path):
    write_images(tmp_path / "data" / "a", IMAGES)
    write_file(tmp_path / "data" / "a.txt", "NaN\n" + format_rows(BOXES[1:]))
    for boxes in (BOXES, BOXES[1:]):
        write_file(tmp_path / "results" / "a.txt", format_rows(boxes))
        result = cli.json("score", tmp_path / "data", tmp_path / "results")
        assert (result["frames"], result["metrics"]["mean_iou"]) == (3, 1)


def test_named_benchmark_sets_the_rules_and_stays_with_the_run(cli, tmp_path):
    write_images(tmp_path / "data" / "a", IMAGES)
    write_file(tmp_path / "data" / "a.txt", format_rows([*BOXES[:3] + [1, 1, 0, 0], [np.nan] * 4]))
    result = cli.json("eval", tmp_path / "data", "--benchmark=UAV123", "--tracker=wisard", "--out", tmp_path / "run")
    assert (result["dataset"], result["metrics"]["success_auc"]) == ("UAV123 (1 sequence)", pytest.approx(15 / 21))
    assert (tmp_path / "run" / "results" / "a.txt").read_text() == ONE_BASED
    assert cli.json("score", tmp_path / "data", tmp_path / "run")["metrics"] == result["metrics"]
    generic = cli.json("score", tmp_path / "data", tmp_path / "run", "--benchmark=generic")
    assert generic["metrics"]["success_auc"] == pytest.approx(20 / 21)
    assert "did you mean 'uav123'" in cli.error("data", "check", tmp_path / "data", "--benchmark=uav12")


def test_directory_of_several_editions(tmp_path):
    ranges = load_metadata("uav123")
    for name in ranges["UAV20L"] | ranges["UAV123"]:
        write_file(tmp_path / "toolkit" / "anno" / f"{name}.txt", "1,1,5,5\n" * (1029 if name == "bike1" else 2))
    assert load_dataset(tmp_path / "toolkit").label == "UAV123_10fps (123 sequences)"
    root = write_layout(tmp_path, "uav20l")
    write_file(root / "anno" / "UAV123" / "bird1_1.txt", ONE_BASED)
    assert [load_benchmark(root, name).sequences[0].name for name in (None, "uav20l")] == ["bird1_1", "bird1"]


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("cvat", 'frame="1"', 'frame="1" rotation="30"', "rotated"),
        (
            "cvat",
            "<track",
            "<meta><task><original_size><width>9</width><height>9</height></original_size></task></meta><track",
            "9x9",
        ),
        ("label-studio", '"sequence"', '"framesCount": 9, "sequence"', "frameRate"),
        ("label-studio", "a.mp4", "b.mp4", "b.mp4"),
    ],
)
def test_annotation_export_that_does_not_fit_is_rejected(tmp_path, name, old, new, cause):
    root = write_layout(tmp_path, name)
    ((path, text),) = LAYOUTS[name][3].items()
    write_file(root / path, text.replace(old, new))
    with pytest.raises(InputError, match=cause):
        load_dataset(root)
