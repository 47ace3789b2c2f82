"""Orders image files as the frames of a video, and detects copies, masks and gaps among them."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from jaxtrack.errors import InputError

_MIN_TIMESTAMP_DIGITS = 10  # of seconds since 1970; a date with a time has more
_DECIMAL = re.compile(r"(\D*)(\d+\.\d+)(\D*)")


def _is_time_of_day(numbers: list[str], steps: list[int], min_step: int) -> bool:
    """Return True for HHMMSS, whose steps are irregular only where the minute changes."""
    if not all(re.fullmatch(r"[0-2]\d[0-5]\d[0-5]\d", number) for number in numbers):
        return False
    return all(step == min_step or a[:4] != b[:4] for step, (a, b) in zip(steps, pairwise(numbers))) and all(
        step == min_step or step >= 40 + min_step for step in steps
    )


def _check_one_pattern(paths: Sequence[Path]) -> bool:
    """Return whether the names are numbered. Raises InputError if some of them then have another pattern."""
    patterns = [re.sub(r"[0-9]+", "#", path.stem.casefold()) for path in paths]
    pattern, count = Counter(pattern for pattern in patterns if "#" in pattern).most_common(1)[0]
    if count < 2:
        return False
    if unrelated := [path for path, own_pattern in zip(paths, patterns) if own_pattern != pattern]:
        raise InputError(
            f"{unrelated[0]}: is not named like the frames beside it; move it, or rename it to its frame number"
        )
    return True


def order_frame_paths(paths: Sequence[Path]) -> Sequence[Path]:
    """Return `paths`, which are in natural order, in the order of time.

    Raises:
        InputError: An image is unrelated to the others, or a frame is missing or duplicated.
    """
    if not any(re.search(r"[0-9]", path.stem) for path in paths) or not _check_one_pattern(paths):
        return paths
    is_decimal = bool(_DECIMAL.fullmatch(paths[0].stem))
    if is_decimal:  # 0.25 precedes 0.5
        paths = sorted(paths, key=lambda path: float(_DECIMAL.sub(r"\2", path.stem)))
    numbers = [re.findall(r"[0-9]+", path.stem) for path in paths]
    keys = [path.stem if is_decimal else list(map(int, parts)) for path, parts in zip(paths, numbers)]
    for index, (key, next_key) in enumerate(pairwise(keys)):
        pair = f"{paths[index].name} and {paths[index + 1].name}"
        if key == next_key:
            raise InputError(f"{paths[0].parent}: one frame is there twice, as {pair}")
        if not is_decimal and len(key) == 2 and key[0] != next_key[0] and re.match(r"[^\W\d_]+\d\d?\D", pair):
            raise InputError(f"{paths[0].parent}: {pair} are of two videos; keep one in each directory")
    is_counter = len({tuple(parts[:-1]) for parts in numbers}) == 1 and not is_decimal
    counters = [parts[-1] for parts in numbers]
    if not is_counter or len(counters[0].lstrip("0")) >= _MIN_TIMESTAMP_DIGITS:
        return paths
    steps = [int(after) - int(before) for before, after in pairwise(counters)]
    min_step = min(steps)
    is_regular = all(step % min_step == 0 for step in steps)  # otherwise the names are timestamps
    if is_regular and max(steps) > min_step and not _is_time_of_day(counters, steps, min_step):
        index = next(index for index, step in enumerate(steps) if step != min_step)
        raise InputError(
            f"{paths[0].parent}: frames are missing between {paths[index].name} and {paths[index + 1].name}"
        )
    return paths
