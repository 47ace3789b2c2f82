"""Downloads the public datasets that need no account."""

import shutil
import time
import zlib
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit
from zipfile import BadZipFile, ZipFile

import requests

from jaxtrack.datasets.layouts.common import load_metadata
from jaxtrack.errors import InputError, make_unknown_name_error
from jaxtrack.runtime.progress import open_progress_bar
from jaxtrack.storage.files import hash_file

_TIMEOUT_SECONDS = 60
_RETRY_DELAYS = 1, 2, 4, 8  # in seconds
_ALGORITHMS = {32: "md5", 40: "sha1", 64: "sha256"}  # by the length of a checksum


class Archive(NamedTuple):
    url: str
    subdirectory: str = "."  # to unpack into, relative to the sequence's directory
    checksum: str | None = None


DownloadPlan = dict[str, list[Archive]]  # directory -> its archives


def _retry[T](request: Callable[[], T]) -> T:
    """Call `request` again after a failure that may be transient: a lost connection, HTTP 429, or a server error."""
    for delay in _RETRY_DELAYS:
        try:
            return request()
        except requests.RequestException as error:
            status = None if error.response is None else error.response.status_code
            if status is not None and status < 500 and status != requests.codes.too_many_requests:
                raise
            time.sleep(delay)
    return request()


def _apply_mirror(url: str, mirror: str | None) -> str:
    """Replace the scheme and host of `url`. `mirror` is kept as text, because it may contain another address."""
    return mirror.rstrip("/") + urlsplit(url).path if mirror else url


def _plan_otb(edition: str | None, address: str, mirror: str | None) -> DownloadPlan:
    videos = {
        name.split("-")[0]
        for name, metadata in load_metadata("otb").items()
        if edition is None or edition in metadata["editions"]
    }
    return {
        video: [Archive(_apply_mirror(f"{address}{video}.zip", mirror or _OTB_ARCHIVE))] for video in sorted(videos)
    }


def _get(url: str) -> requests.Response:
    response = requests.get(url, timeout=_TIMEOUT_SECONDS)
    response.raise_for_status()
    return response


def _plan_vot(address: str, mirror: str | None) -> DownloadPlan:
    response = _retry(partial(_get, _apply_mirror(address, mirror)))
    try:
        return {
            sequence["name"]: [
                Archive(_apply_mirror(urljoin(address, part["url"]), mirror), subdirectory, part.get("checksum"))
                for subdirectory, part in [(".", sequence["annotations"]), ("color", sequence["channels"]["color"])]
            ]
            for sequence in response.json()["sequences"]
        }
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{address}: not a description of a VOT dataset") from None


_OTB_URL = "http://cvlab.hanyang.ac.kr/tracker_benchmark/seq/"
_OTB_ARCHIVE = "https://web.archive.org/web/20221118171918id_/http://cvlab.hanyang.ac.kr"  # its own server has no files
_VOT_TRACKS = {
    2016: "main",
    2017: "main",
    2018: "main",
    2019: "main",
    2020: "shortterm",
    2021: "shortterm",
    2022: "stb",
}
SOURCES: dict[str, tuple[str, Callable[[str, str | None], DownloadPlan]]] = {
    "otb100": (_OTB_URL, partial(_plan_otb, None)),
    "otb2013": (_OTB_URL, partial(_plan_otb, "2013")),
    "otb50": (_OTB_URL, partial(_plan_otb, "50")),
    **{
        f"vot{year}": (f"https://data.votchallenge.net/vot{year}/{part}/description.json", _plan_vot)
        for year, part in _VOT_TRACKS.items()
    },
    "davis": (
        "https://data.vision.ee.ethz.ch/csergi/share/davis/DAVIS-2017-trainval-480p.zip",
        lambda url, mirror: {"DAVIS": [Archive(_apply_mirror(url, mirror))]},
    ),
}


def _fetch(url: str, path: Path, progress: bool) -> None:
    """Download `url` to `path`, resuming from its current length if the server supports ranges."""
    existing_bytes = path.stat().st_size if path.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={existing_bytes}-"} if existing_bytes else {})
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        if existing_bytes and response.status_code == requests.codes.range_not_satisfiable:
            return
        response.raise_for_status()
        if response.status_code != requests.codes.partial_content:
            existing_bytes = 0
        total = existing_bytes + int(response.headers.get("Content-Length", 0))
        with (
            path.open("ab" if existing_bytes else "wb") as file,
            open_progress_bar(url.rpartition("/")[2], total, progress, existing_bytes) as advance,
        ):
            for block in response.iter_content(2**14):
                advance(file.write(block))


def _unpack(archive: Archive, path: Path, directory: Path) -> None:
    try:
        if archive.checksum:
            actual = hash_file(path, _ALGORITHMS.get(len(archive.checksum), "sha256"))
            if actual != archive.checksum.lower():
                raise BadZipFile(f"its checksum is {actual}, not {archive.checksum}")
        with ZipFile(path) as zip_file:
            for name in zip_file.namelist():
                if name.startswith("/") or ".." in PurePosixPath(name.replace("\\", "/")).parts:
                    raise BadZipFile(f"its member {name} leads out of the directory")
            if sum(member.file_size for member in zip_file.infolist()) > shutil.disk_usage(path).free:
                raise InputError(f"{archive.url}: unpacked, it would not fit on the disk of {path.parent}")
            zip_file.extractall(directory)
    except (BadZipFile, EOFError, NotImplementedError, RuntimeError, zlib.error) as error:
        path.unlink()
        raise InputError(f"{archive.url}: rejected, because {error}; run the command again") from None


def _install(name: str, archives: list[Archive], output_directory: Path, progress: bool) -> None:
    """Download and unpack one directory. It is renamed into place when complete, so one that exists is finished."""
    parts = [output_directory / f".{name}.{index}.part" for index in range(len(archives))]
    for archive, part in zip(archives, parts):
        _retry(partial(_fetch, archive.url, part, progress))
    with TemporaryDirectory(dir=output_directory, prefix=".unpacking-") as temporary_directory:
        unpacked = Path(temporary_directory, "unpacked")
        for archive, part in zip(archives, parts):
            _unpack(archive, part, unpacked / archive.subdirectory)
        (unpacked / name if (unpacked / name).is_dir() else unpacked).rename(output_directory / name)
    for part in parts:
        part.unlink()


def download(
    name: str,
    output_directory: Path,
    *,
    sequences: Collection[str] | None = None,
    mirror: str | None = None,
    progress: bool = False,
) -> None:
    """Download the dataset `name`, or only its `sequences`. `mirror` replaces the scheme and host of its address.

    Raises:
        InputError: A name is unknown, a request fails, or an archive is corrupt or unsafe.
    """
    if name not in SOURCES:
        raise make_unknown_name_error("dataset to download", name, SOURCES)
    address, make_plan = SOURCES[name]
    try:
        plan = make_plan(address, mirror)
        for directory in sequences or plan:
            if directory not in plan:
                raise make_unknown_name_error("sequence", directory, plan)
            if Path(directory).name != directory or directory.startswith(".") or "\\" in directory:
                raise InputError(
                    f"{name}: the server calls a sequence {directory!r}, which cannot be a directory's name"
                )
        output_directory.mkdir(parents=True, exist_ok=True)
        for directory in (directory for directory in sequences or plan if not (output_directory / directory).exists()):
            _install(directory, plan[directory], output_directory, progress)
    except requests.RequestException as error:
        failed_url = error.request.url if error.request else name
        cause = f"HTTP {error.response.status_code}" if error.response is not None else type(error).__name__
        raise InputError(f"{failed_url}: the download failed ({cause}); run the command again to resume") from None
