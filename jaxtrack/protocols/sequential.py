"""Runs one job frame by frame, for a tracker that is not written in JAX. Worker processes import it without JAX."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from jaxtrack.arrays import Floats
from jaxtrack.datasets.records import Sequence, make_empty_boxes
from jaxtrack.datasets.status import Status
from jaxtrack.errors import InputError
from jaxtrack.protocols.starts import ResetRule
from jaxtrack.runtime.process import exit_with_parent


def init_worker(thread_count: int) -> None:
    exit_with_parent()
    cv2.setNumThreads(thread_count)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # the parent's standard output is reserved for results


def run_sequentially(
    create_instance: Callable[[], Any], sequence: Sequence, frame_range: range, box: Floats, rule: ResetRule | None
) -> tuple[Any, ...]:
    """Return the columns of a `Track`. Resets follow the same rules as in `jaxtrack.engine.scan`.

    Raises:
        InputError: A frame cannot be read, or the tracker raises an exception.
    """
    row_count = len(frame_range)
    boxes = make_empty_boxes(row_count)
    confidence, seconds = np.zeros((2, row_count))
    lost = np.ones(row_count, bool)
    status = np.full(row_count, Status.SKIPPED)
    instance = create_instance()
    restart_row: int | None = 0
    for row, index in enumerate(frame_range):
        if restart_row is not None and row and (row < restart_row or not sequence.present[index]):
            continue
        image = sequence.images.read(index)
        start_time = time.perf_counter()
        try:
            if restart_row is None:
                boxes[row], confidence[row], lost[row] = instance.update(image)
            else:
                boxes[row], confidence[row], lost[row] = sequence.boxes[index] if row else box, 1, False
                instance.init(image, boxes[row])
        except InputError as error:
            raise InputError(f"frame {index}: {error}") from None
        seconds[row] = time.perf_counter() - start_time
        status[row] = Status.TRACKED if restart_row is None else Status.STARTED
        is_checked = rule and restart_row is None and sequence.present[index]
        restart_row = None
        if rule and is_checked and rule.is_failure(boxes[row], sequence.regions[index], np.array(sequence.images.size)):
            status[row] = Status.FAILED
            restart_row = row + rule.restart_delay
    return boxes, confidence, lost, status, seconds
