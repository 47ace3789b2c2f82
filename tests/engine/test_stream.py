"""Several targets in one `Stream`."""

import numpy as np
import pytest
from helpers import make_translating_sequence

from jaxtrack import InputError, Stream, load_tracker

SEQUENCE = make_translating_sequence(size=(128, 96))
IMAGES = SEQUENCE.frames.images
BACKGROUND = [90, 60, 24, 20]


@pytest.mark.parametrize("executor", ["per-core", "vectorized"])
def test_targets_are_added_and_removed_without_affecting_each_other(executor):
    stream = Stream(load_tracker("wisard"), executor=executor)
    stream.init(IMAGES[0], [BACKGROUND, SEQUENCE.boxes[0]])
    assert stream.update(IMAGES[1]).box.tolist() == [BACKGROUND, SEQUENCE.boxes[1].tolist()]
    assert stream.add(IMAGES[1], SEQUENCE.boxes[1] + [2, 0, 0, 0]) == 2
    stream.update(IMAGES[2])
    stream.remove(0)
    assert stream.targets == [1, 2]
    np.testing.assert_equal(stream.update(IMAGES[3]).box, SEQUENCE.boxes[3] + [[0, 0, 0, 0], [2, 0, 0, 0]])
    stream.remove(1)
    stream.remove(2)
    assert stream.update(IMAGES[4]).box.shape == (0, 4)
    with pytest.raises(InputError, match="no target 2"):
        stream.remove(2)


def test_frame_size_may_change():
    stream = Stream(load_tracker("wisard"))
    stream.init(IMAGES[0], SEQUENCE.boxes[0])
    assert stream.update(IMAGES[1][:70, :90]).box.tolist() == SEQUENCE.boxes[1].tolist()
