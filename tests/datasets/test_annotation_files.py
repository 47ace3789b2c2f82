"""Box files as people save them read as clean ones do, or are refused with the cause."""

import numpy as np
import pytest
from helpers import write_file
from hypothesis import given
from hypothesis import strategies as st

from jaxtrack import InputError
from jaxtrack.datasets.annotation_files import read_boxes

BOXES = [[10.5, 20.25, 3, 4], [np.nan] * 4, [-1, 0, 30.5, 40]]
CLEAN = "10.5,20.25,3,4\nnan,nan,nan,nan\n-1,0,30.5,40\n"


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN.replace(",", separator) for separator in (",", ", ", "\t", " ", "   ", ";", ",\t")),
        *(CLEAN.replace(",", separator).replace(".", ",") for separator in (";", "\t")),
        *(
            heading + CLEAN
            for heading in (
                "x,y,w,h\n",
                "Left;Top;Width;Height\n",
                "Dog in the park, take 2\n\nx,y,w,h\n",
                "2024 run\n",
                "# boxes\n",
                "sep=,\n",
            )
        ),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "Frame;Height;Width;y;x;note\n1;4;3;20,25;10,5;in the sun, briefly\n2;;;;;gone\n3;40;30,5;0;-1\n",
        CLEAN.replace("\n", ",\n\n") + ",,,\n",
        CLEAN.strip().replace("nan,nan,nan,nan", "NaN"),
        '"10,5","20,25","3","4"\nNaN,NaN,NaN,NaN\n"-1","0","30,5","4e1"\n',
    ],
)
def test_format_variants_parse_identically(tmp_path, text):
    np.testing.assert_array_equal(read_boxes(write_file(tmp_path / "boxes.txt", text)), BOXES)


@given(
    st.lists(st.tuples(*[st.floats(-1e4, 1e4) | st.integers(-999, 999)] * 4), min_size=1, max_size=5),
    st.sampled_from([",", ";", "\t", " "]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_numbers_round_trip_exactly(tmp_path, boxes, separator, newline):
    text = newline.join(separator.join(map(repr, box)) for box in boxes)
    np.testing.assert_array_equal(read_boxes(write_file(tmp_path / "boxes.txt", text)), boxes)


@given(st.binary(max_size=40) | st.text("0123456789,;.-\n\txenam ", max_size=40))
def test_any_bytes_give_boxes_or_a_clear_error(tmp_path, content):
    try:
        assert read_boxes(write_file(tmp_path / "boxes.txt", content)).shape[1] == 4
    except InputError as error:
        assert "boxes.txt" in str(error)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3,4\n\n1,2,3\n", "line 3: has 3 values"),
        ("1,2,3,4,5\n1,2,3\n", "line 1: has 5 values"),
        ("1,2,3,4\n1,2,x,4\n", "line 2: 'x' is not a number"),
        ("1,2,3,4\n#DIV/0!,2,3,4\n", "line 2: '#DIV/0!' is not a number"),
        ("1O,2,3,4\n1,2,3,4\n", "line 1: '1O' is not a number"),
        ("1,2,3,4\n1,2,inf,4\n", "line 2: 'inf' is not a number"),
        ("a,b,c,d\n1,2,3,4\n", "must be x,y,w,h"),
        ("x0,y0,x1,y1\n1,2,3,4\n", "must be x,y,w,h"),
        ("frame,x,y,w,h\n0,1,2,3,4\n2,1,2,3,4\n", "has no row for frame 1"),
        ("y,x,h,w\n1,5,2,3,4\n", "line 2: has 5 cells under 4"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_invalid_files_are_rejected_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"boxes.txt.*{cause}"):
        read_boxes(write_file(tmp_path / "boxes.txt", text))


@pytest.mark.parametrize(
    "text",
    [
        "xtl,ytl,xbr,ybr\n10,20,40,60",
        "x1 y1 x2 y2\n10 20 40 60",
        "label;top;left;bottom;right\ndog;20;10;60;40",
        "cx,cy,w,h\n25,40,30,40",
    ],
)
def test_corner_and_center_columns_are_converted(tmp_path, text):
    assert read_boxes(write_file(tmp_path / "boxes.csv", text)).tolist() == [[10, 20, 30, 40]]
