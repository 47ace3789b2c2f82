"""The status of a tracker on a frame."""

from enum import IntEnum


class Status(IntEnum):
    """The first three are the codes in VOT's result files."""

    SKIPPED = 0
    STARTED = 1
    FAILED = 2
    TRACKED = 3
