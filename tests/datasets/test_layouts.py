"""Every reader, on small directories laid out as each benchmark is distributed."""

import json

import numpy as np
import pytest
from helpers import (
    format_rows,
    make_translating_sequence,
    write_dataset,
    write_file,
    write_images,
    write_numbered_images,
    write_video,
)
from PIL import Image

from jaxtrack import InputError, load_dataset
from jaxtrack.datasets.layouts.common import load_metadata
from jaxtrack.protocols import get_benchmark

BOX = [3, 4, 5, 6]


def load_by_name(root, **options):
    return {sequence.name: sequence for sequence in load_dataset(root, **options).sequences}


def read_image_number(sequence, index):
    """The number, modulo 256, of the image that a frame is."""
    return int(sequence.images.read(index)[0, 0, 0])


def write_otb_video(root, name, images, labels, file="groundtruth_rect.txt", separator=","):
    write_numbered_images(root / name / "img", images)
    write_file(root / name / file, format_rows([[number + 1, 4, 5, 6] for number in range(labels)], separator))


def test_otb_with_its_quirks(tmp_path):
    write_otb_video(tmp_path, "David", range(1, 771), 471)
    write_otb_video(tmp_path, "Football1", range(1, 82), 74, separator="\t")
    write_otb_video(tmp_path, "Tiger1", range(1, 355), 354, separator=" ")
    write_otb_video(tmp_path, "BlurCar1", range(247, 250), 3)
    for target, labels in [(1, 0), (2, 3)]:
        write_otb_video(tmp_path, "Human4", range(1, 4), labels, f"groundtruth_rect.{target}.txt")
        write_otb_video(tmp_path, "Jogging", range(1, 4), 3, f"groundtruth_rect.{target}.txt")
    actual = load_by_name(tmp_path)
    lengths = {
        "BlurCar1": 3,
        "David": 471,
        "Football1": 74,
        "Human4-2": 3,
        "Jogging-1": 3,
        "Jogging-2": 3,
        "Tiger1": 349,
    }
    assert {name: len(item) for name, item in actual.items()} == lengths
    assert [read_image_number(actual[name], 0) for name in ("David", "Tiger1", "BlurCar1")] == [300 % 256, 6, 247]
    assert actual["Tiger1"].boxes[0].tolist() == [5, 3, 5, 6] and actual["Tiger1"].no_start[1] == (3, 9)
    assert (
        actual["Jogging-1"].images.video == actual["Jogging-2"].images.video and "OCC" in actual["Jogging-1"].attributes
    )
    assert load_dataset(tmp_path).label == "OTB-100 subset (7 of 100 sequences)"
    assert list(load_by_name(tmp_path / "David")) == ["David"]
    write_otb_video(tmp_path, "Deer", range(1, 5), 3)
    with pytest.raises(InputError, match=r"Deer.*3 labels.*4 frames"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(("edition", "label"), [("2013", "OTB-2013 (51 sequences)"), ("50", "TB-50 (50 sequences)")])
def test_otbs_editions(tmp_path, edition, label):
    for name in (name for name, known in load_metadata("otb").items() if edition in known["editions"]):
        write_file(tmp_path / "anno" / f"{name.lower()}.txt", format_rows([BOX] * 2))
    assert load_dataset(tmp_path).label == label


def test_sequence_without_labels_is_rejected(tmp_path):
    write_otb_video(tmp_path, "Deer", range(1, 4), 3)
    write_numbered_images(tmp_path / "Dog" / "img", range(1, 4))
    with pytest.raises(InputError, match="Dog"):
        load_dataset(tmp_path)


def test_babenko_starts_where_the_frames_file_says_and_interpolates(tmp_path):
    write_numbered_images(tmp_path / "clip" / "imgs", range(12), "img{:05d}.png")
    write_file(tmp_path / "clip" / "clip_frames.txt", "2,8")
    write_file(tmp_path / "clip" / "clip_gt.txt", format_rows([BOX, *[[0] * 4] * 4, [13, 4, 5, 6], [0] * 4]))
    clip = load_by_name(tmp_path)["clip"]
    np.testing.assert_array_equal(clip.boxes[:, 0], [3, 5, 7, 9, 11, 13, np.nan])
    assert read_image_number(clip, 0) == 2


def test_vot_polygons_tags_masks_and_anchors(tmp_path):
    old = tmp_path / "VOT2016" / "bag"
    new = tmp_path / "vot2020" / "sequences" / "ant"
    write_numbered_images(old, range(1, 4), "{:08d}.jpg")
    write_file(old / "groundtruth.txt", "2,3,6,3,6,8,2,8\n3,4,5,6\nnan,nan,nan,nan\n")
    write_file(old / "occlusion.label", "0\n1\n")
    write_file(old / "size_change.label", "")
    bag = load_by_name(old.parent)["bag"]
    np.testing.assert_array_equal(bag.boxes, [[2, 3, 5, 6], BOX, [np.nan] * 4])
    assert {tag: flags.tolist() for tag, flags in bag.tags.items()} == {
        "occlusion": [0, 1, 0],
        "size_change": [0, 0, 0],
    }
    assert load_dataset(old.parent).eao_range == (108, 371)

    write_numbered_images(new / "color", range(1, 5), "{:08d}.jpg")
    write_file(new / "groundtruth.txt", "m2,3,4,3,1,2,2,2,5\nm2,3,4,3,3,2,7\nm0,0,0,0,0\nm1,1,2,2,0,4\n")
    write_file(new / "anchor.value", "1\n0\n0\n-1\n")
    ant = load_by_name(tmp_path / "vot2020")["ant"]
    np.testing.assert_array_equal(ant.boxes, [[3, 3, 2, 2], [2, 3, 4, 2], [np.nan] * 4, [1, 1, 2, 2]])
    assert ant.anchors.tolist() == [1, 0, 0, -1] and load_dataset(tmp_path / "vot2020").name == "VOT2020"


def test_got10k_splits_cover_and_withheld_labels(tmp_path):
    for split, labels in [("Train", 3), ("Val", 3), ("Test", 1)]:
        directory = tmp_path / split.lower() / f"GOT-10k_{split}_000001"
        write_numbered_images(directory, range(1, 4), "{:08d}.jpg")
        write_file(directory / "groundtruth.txt", format_rows([BOX] * labels))
        if labels > 1:
            write_file(directory / "cover.label", "8\n0\n3\n")
            write_file(directory / "meta_info.ini", "[METAINFO]\nresolution: (16, 12)\n")
    assert load_dataset(tmp_path).label == "GOT-10k val subset (1 of 180 sequences)"
    assert load_dataset(tmp_path, training=True).sequences[0].present.tolist() == [True, False, True]
    assert load_dataset(tmp_path / "test").sequences[0].present.tolist() == [True, False, False]


def test_lasot_keeps_its_test_split_out_of_training(tmp_path):
    for name in ("airplane-1", "airplane-2"):
        directory = tmp_path / "airplane" / name
        write_numbered_images(directory / "img", range(1, 4), "{:08d}.jpg")
        write_file(directory / "groundtruth.txt", format_rows([BOX] * 3))
        write_file(directory / "full_occlusion.txt", "0,1,0")
        write_file(directory / "out_of_view.txt", "0,0,1")
    assert (list(load_by_name(tmp_path)), list(load_by_name(tmp_path, training=True))) == (
        ["airplane-1"],
        ["airplane-2"],
    )
    assert load_by_name(tmp_path)["airplane-1"].absent.tolist() == [False, True, True]


def test_trackingnet_orders_frames_by_number(tmp_path):
    for chunk, labels in [("TEST", 1), ("TRAIN_0", 12), ("TRAIN_1", 12)]:
        write_numbered_images(tmp_path / chunk / "frames" / f"-{chunk}", range(12), "{}.jpg")
        write_file(tmp_path / chunk / "anno" / f"-{chunk}.txt", format_rows([BOX] * labels))
    test = load_by_name(tmp_path)["-TEST"]
    assert [read_image_number(test, index) for index in (2, 10)] == [2, 10] and test.present.sum() == 1
    assert len(load_by_name(tmp_path, training=True)) == 2


@pytest.mark.parametrize(("edition", "first"), [("UAV123", 415), ("UAV123_10fps", 139)])
def test_uav123_sequences_share_a_directory(tmp_path, edition, first):
    write_numbered_images(tmp_path / "data_seq" / edition / "car16", range(1, first + 2), "{:06d}.jpg")
    for part in (1, 2):
        write_file(tmp_path / "anno" / edition / f"car16_{part}.txt", "3,4,5,6\nNaN,NaN,NaN,NaN\n")
    actual = load_by_name(tmp_path)
    assert [read_image_number(item, 0) for item in actual.values()] == [1, first % 256] and actual[
        "car16_2"
    ].present.tolist() == [
        True,
        False,
    ]


def test_vid_tracks_with_gaps(tmp_path):
    corners = "<bndbox><xmax>7</xmax><xmin>3</xmin><ymax>9</ymax><ymin>4</ymin></bndbox>"
    for video in ("train/part/t", "val/v"):
        write_numbered_images(tmp_path / "Data" / "VID" / video, range(4), "{:06d}.JPEG")
        for frame, tracks in enumerate([[0], [0, 1], [], [1]]):
            objects = "".join(f"<object><trackid>{track}</trackid>{corners}</object>" for track in tracks)
            size = "<size><width>16</width><height>12</height></size>"
            write_file(
                tmp_path / "Annotations" / "VID" / video / f"{frame:06d}.xml",
                f"<annotation>{size}{objects}</annotation>",
            )
    actual = load_by_name(tmp_path, training=True)
    assert list(actual) == ["t-0", "t-1"] and list(load_by_name(tmp_path)) == ["v-0", "v-1"]
    assert actual["t-1"].present.tolist() == [True, False, True] and read_image_number(actual["t-1"], 0) == 1
    assert actual["t-0"].boxes[0].tolist() == BOX


def test_mot_tracks(tmp_path):
    write_numbered_images(tmp_path / "train" / "street" / "img1", range(1, 5), "{:06d}.jpg")
    labels = "2,7,4,5,5,6,1,1,0.5\n3,7,4,5,5,6,1,1,0\n4,7,4,5,5,6,1,1,1\n1,8,1,1,2,2,0,7,1\n"
    write_file(tmp_path / "train" / "street" / "gt" / "gt.txt", labels)
    (track,) = load_dataset(tmp_path).sequences
    assert (track.name, track.boxes[0].tolist(), track.present.tolist(), read_image_number(track, 0)) == (
        "street-7",
        BOX,
        [1, 0, 1],
        2,
    )


def test_davis_objects_come_from_palette_masks(tmp_path):
    for video in ("bear", "dog"):
        write_numbered_images(tmp_path / "JPEGImages" / "480p" / video, range(2), "{:05d}.jpg")
        (tmp_path / "Annotations" / "480p" / video).mkdir(parents=True)
        for frame in range(2):
            mask = np.zeros((12, 16), np.uint8)
            mask[4:10, 3:8] = 1
            mask[0, 15] = 2 * frame
            image = Image.fromarray(mask)
            image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
            image.save(tmp_path / "Annotations" / "480p" / video / f"{frame:05d}.png")
    write_file(tmp_path / "ImageSets" / "2017" / "val.txt", "dog\n")
    assert {name: item.boxes.tolist() for name, item in load_by_name(tmp_path).items()} == {
        "dog-1": [BOX] * 2,
        "dog-2": [[15, 0, 1, 1]],
    }


def test_coco_photos_are_for_training_only(tmp_path, cli):
    write_numbered_images(tmp_path / "train2017", [9])
    labels = [
        {"id": number, "image_id": 1, "bbox": BOX, "iscrowd": number - 1, "segmentation": [[3, 4, 8, 4, 8, 10]]}
        for number in (1, 2)
    ]
    photo = {"id": 1, "file_name": "0009.jpg", "width": 16, "height": 12}
    write_file(
        tmp_path / "annotations" / "instances_train2017.json", json.dumps({"images": [photo], "annotations": labels})
    )
    (only,) = load_dataset(tmp_path).sequences
    assert only.boxes.tolist() == [BOX] and only.outline[0].shape == (3, 2) and read_image_number(only, 0) == 9
    assert "for training" in cli.error("eval", tmp_path, "--tracker", "wisard", "--out", tmp_path / "run")


def test_custom_dataset_directory(tmp_path):
    root = tmp_path / "mes vidéos"
    sequence = make_translating_sequence("dog")
    write_dataset(root, sequence)
    write_images(root / "girl", sequence.frames.images, "frame{}.PNG")
    write_file(root / "girl.csv", "x,y,w,h\n" + format_rows(sequence.boxes[:1]))
    write_video(root / "Café 1.MP4", sequence.frames.images)
    write_file(root / "Café 1.TXT", format_rows(sequence.boxes))
    for ignored_name in (".DS_Store", "._Café 1.MP4", "dog/Thumbs.db", "dog/._0001.png", "__MACOSX/0001.png"):
        write_file(root / ignored_name, "litter")
    actual = load_by_name(root)
    assert {name: (len(item.images), item.present.sum()) for name, item in actual.items()} == {
        "Café 1": (12, 12),
        "dog": (12, 12),
        "girl": (12, 1),
    }
    np.testing.assert_array_equal(actual["girl"].images.read(9), sequence.frames.read(9))
    assert list(load_by_name(root / "dog")) == ["dog"] and list(load_by_name(root / "Café 1.MP4")) == ["Café 1"]
    (root / "girl.csv").unlink()
    with pytest.raises(InputError, match="girl: has no box file"):
        load_dataset(root)


def test_unknown_layout_error_lists_the_layouts(tmp_path, cli):
    message = cli.error("data", "check", tmp_path)
    assert str(tmp_path) in message and all(layout in message for layout in cli.json("data", "list")["layouts"])


@pytest.mark.parametrize(
    ("sample", "label", "frames"),
    [
        ("lasot/eval_toolkit", "LaSOT test subset (1 of 280 sequences)", None),  # basketball-2 is for training
        ("lasot/mmtracking_fixture", "LaSOT test subset (1 of 280 sequences)", 2),
        ("got10k/mmtracking_fixture", "GOT-10k train subset (2 of 9335 sequences)", 4),
        ("uav123", "UAV123_10fps subset (2 of 123 sequences)", 288),
        ("ilsvrc_vid", "ILSVRC VID train (2 sequences)", 2),
        ("trackingnet/devkit_dummy_GT", "devkit_dummy_GT (2 sequences)", None),
    ],
)
def test_real_samples(shared, sample, label, frames):
    dataset = load_dataset(shared / "layouts" / sample)
    assert dataset.label == label and frames in (None, sum(map(len, dataset.sequences)))


@pytest.mark.parametrize(
    ("name", "benchmark", "label"),
    [
        ("bike1", "uav123", "UAV123_10fps subset (1 of 123 sequences)"),
        ("-3TIfnTSM6c_2", "trackingnet", "labels_10fps (1 sequence)"),
        ("Animal1", "dtb70", "DTB70 subset (1 of 70 sequences)"),
        ("mine", "generic", "labels_10fps (1 sequence)"),
    ],
)
def test_label_directory_is_identified_by_its_sequence_names(tmp_path, name, benchmark, label):
    write_file(tmp_path / "labels_10fps" / "anno" / f"{name}.txt", format_rows([BOX] * 2))
    dataset = load_dataset(tmp_path / "labels_10fps")
    assert (get_benchmark(dataset).name, dataset.label) == (benchmark, label)


@pytest.mark.parametrize(
    ("names", "label"),
    [
        (["airplane-1", "airplane-2"], "LaSOT test subset (1 of 280 sequences)"),
        (["atv-1", "rhino-2"], "LaSOT extension subset (2 of 150 sequences)"),
        (["airplane-1", "mine-1"], "labels (2 sequences)"),
    ],
)
def test_lasot_subset_is_identified_by_its_sequence_names(tmp_path, names, label):
    for name in names:
        write_file(tmp_path / "labels" / f"{name}.txt", format_rows([BOX] * 2))
        write_file(tmp_path / "labels" / "absent" / f"{name}.txt", "0,0")
    assert load_dataset(tmp_path / "labels").label == label


@pytest.mark.parametrize("name", ["VOT2018-LT", "votlt2020", "vot2019_longterm"])
def test_long_term_vot_runs_without_resets(tmp_path, name):
    write_file(tmp_path / name / "bag" / "groundtruth.txt", "2,3,6,3,6,8,2,8\n" * 2)
    dataset = load_dataset(tmp_path / name)
    assert get_benchmark(dataset).default_protocol == "longterm" and dataset.full_size is None


def write_mot_video(root, image_numbers, rows, pattern="{:06d}.jpg"):
    write_numbered_images(root / "img1", image_numbers, pattern)
    write_file(root / "gt" / "gt.txt", format_rows([[frame, track, 4, 5, 5, 6, 1, 1, 1] for frame, track in rows]))
    return root


@pytest.mark.parametrize(
    ("first", "pattern", "label_frame", "image_number"),
    [(60, "{:06d}.jpg", 62, 62), (0, "{:06d}.jpg", 0, 0), (0, "{:06d}.jpg", 5, 4), (0, "frame_{:06d}.jpg", 2, 1)],
)
def test_mot_rows_are_matched_to_images(tmp_path, first, pattern, label_frame, image_number):
    rows = [(label_frame, 7), (label_frame, -1), (label_frame, -1)]
    (track,) = load_dataset(write_mot_video(tmp_path, range(first, first + 5), rows, pattern)).sequences
    assert read_image_number(track, 0) == image_number


@pytest.mark.parametrize(
    ("first", "rows", "cause"), [(0, [(2, 7)], "ambiguous"), (1, [(1, 2), (1, 2)], "id 2 occurs twice in frame 1")]
)
def test_ambiguous_mot_rows_are_rejected(tmp_path, first, rows, cause):
    with pytest.raises(InputError, match=cause):
        load_dataset(write_mot_video(tmp_path, range(first, first + 5), rows))


def test_mot_frames_may_be_a_video(tmp_path):
    write_video(write_mot_video(tmp_path, [], [(2, 7), (3, 7)]) / "clip.mp4", make_translating_sequence().frames.images)
    assert load_dataset(tmp_path).sequences[0].images.first == 1


def test_fractional_boxes_are_rejected(tmp_path):
    write_dataset(tmp_path, make_translating_sequence())
    write_file(tmp_path / "slide" / "groundtruth.txt", "0.2,0.1,0.25,0.3\n" * 12)
    with pytest.raises(InputError, match="fractions of the frame"):
        load_dataset(tmp_path)


def test_track_output_is_not_ground_truth(cli, tmp_path):
    write_dataset(tmp_path, make_translating_sequence())
    for output_directory in (tmp_path / "result", tmp_path / "slide"):
        cli("track", tmp_path / "slide", "--tracker=wisard", "--box=5,5,16,16", "--out", output_directory)
    assert {name: sequence.boxes[0, 0] for name, sequence in load_by_name(tmp_path).items()} == {"slide": 20}
