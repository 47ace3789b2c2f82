"""OTB's videos with several targets, which toolkits name Jogging-1, Jogging.1 or jogging_1."""

import re

_TARGET_SEPARATOR = re.compile(r"[-._](?=\d$)")


def format_otb_name(name: str, separator: str, numbers_human4: bool = True) -> str:
    """Return `name` with `separator` before its target number. Some toolkits omit that of Human4's only target."""
    name = _TARGET_SEPARATOR.sub(separator, name)
    return name[:-2] if not numbers_human4 and name.casefold() == f"human4{separator}2" else name


def normalize_name(name: str) -> str:
    """Return a key that is equal for all toolkits' forms of a sequence's name."""
    return format_otb_name(name.casefold(), "-", numbers_human4=False)
