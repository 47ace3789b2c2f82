"""A self-contained HTML page of tables and figures, each also saved in formats that a paper can use."""

import io
import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import cv2
from jinja2 import Environment, PackageLoader
from matplotlib import rc_context
from matplotlib.figure import Figure

from jaxtrack.arrays import Image
from jaxtrack.report.tables import Table, as_csv, as_latex, as_markdown
from jaxtrack.storage.files import check_no_overwrite, write_atomically, write_text

PAGE = "index.html"
_SIGNATURE = b'<meta name="generator" content="jaxtrack">'


class Thumbnail(NamedTuple):
    image: Image
    caption: str


@dataclass
class Part:
    title: str
    text: str = ""
    table: Table | None = None
    figures: dict[str, Figure] = field(default_factory=dict)
    strips: dict[str, list[Thumbnail]] = field(default_factory=dict)  # heading -> frames
    legend: dict[str, tuple[int, ...]] = field(default_factory=dict)  # of `strips`: name -> RGB color


class Section(NamedTuple):
    title: str
    text: list[str]
    parts: list[Part]


def _make_slug(*words: object) -> str:
    return re.sub(r"[^a-z0-9]+", "-", " ".join(map(str, words)).lower()).strip("-")[:120]


def _make_data_uri(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(data).decode()}"


def _save_figure(figure: Figure, path: Path) -> str:
    with write_atomically(path) as temporary_path, rc_context({"pdf.fonttype": 42}):  # publishers reject Type 3
        figure.savefig(temporary_path, format="pdf", metadata={"CreationDate": None})
    figure.set_layout_engine("none")  # reuse the layout, which takes most of the time
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return _make_data_uri("svg+xml", svg.getvalue())


def _save_part(part: Part, output_directory: Path, prefix: str) -> dict[str, Any]:
    stem = _make_slug(prefix, part.title)
    if part.table:
        for suffix, format_table in [("csv", as_csv), ("md", as_markdown), ("tex", as_latex)]:
            write_text(output_directory / "tables" / f"{stem}.{suffix}", format_table(part.table))
    pdfs = {name: f"figures/{_make_slug(prefix, name)}.pdf" for name in part.figures}
    figures = [
        (name, pdfs[name], _save_figure(figure, output_directory / pdfs[name])) for name, figure in part.figures.items()
    ]
    strips = {
        heading: [
            (_make_data_uri("jpeg", cv2.imencode(".jpg", image[..., ::-1])[1].tobytes()), caption)
            for image, caption in thumbnails
        ]
        for heading, thumbnails in part.strips.items()
    }
    return {**vars(part), "stem": stem, "figures": figures, "strips": strips}


def check_page_directory(output_directory: Path) -> None:
    """Raise InputError if the page would replace other files. An earlier page of ours is derived data, and may be."""
    if not (output_directory / PAGE).is_file() or _SIGNATURE not in (output_directory / PAGE).read_bytes()[:500]:
        check_no_overwrite(output_directory, [PAGE, "tables", "figures"])


def write_page(output_directory: Path, title: str, sections: list[Section], leading_parts: Sequence[Part] = ()) -> Path:
    check_page_directory(output_directory)
    template = Environment(
        loader=PackageLoader("jaxtrack.report", "."), autoescape=True, trim_blocks=True
    ).get_template("page.html")
    if not (output_directory / PAGE).exists():  # marks the directory as ours, in case of an interruption
        write_text(output_directory / PAGE, template.render(title=f"{title} (unfinished)", sections=[]))
    leading = [_save_part(part, output_directory, "") for part in leading_parts]
    saved = [
        section._replace(
            parts=[_save_part(part, output_directory, f"{index} {section.title}") for part in section.parts]  # type: ignore[misc]
        )
        for index, section in enumerate(sections, 1)
    ]
    write_text(output_directory / PAGE, template.render(title=title, sections=saved, leading_parts=leading))
    return output_directory / PAGE
