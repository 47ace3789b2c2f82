"""One record for each benchmark: how it is run, scored, named in result files and exported."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from jaxtrack.datasets.layouts.otb import TIGER1_SKIPPED
from jaxtrack.datasets.loading import load_dataset
from jaxtrack.datasets.records import Dataset
from jaxtrack.errors import make_unknown_name_error
from jaxtrack.protocols import one_pass
from jaxtrack.protocols.metrics import Scorer


@dataclass(frozen=True)
class Got10kExport:
    """How the got10k toolkit expects one-pass results."""

    directory: str | None = None  # where that is not the dataset's name
    repetitions_directory: str | None = None  # set if it reads a directory of repetitions per sequence from there
    leading_rows: Mapping[str, int] = field(default_factory=dict)  # by sequence: frames that it scores before our start


@dataclass(frozen=True)
class Benchmark:
    """The defaults are the generic rules."""

    name: str = "generic"
    scorer: Scorer = one_pass.GENERIC  # of runs without resets
    title: str | None = None  # None keeps the name of the directory
    origin: int | None = None  # of its files' coordinates; None keeps that of the layout
    default_protocol: str = "ope"
    anchor_protocol: str | None = None  # the default instead, if every sequence has anchors
    has_video: bool = True  # False for photos, which are only for training
    has_vot_results: bool = False  # its result files have VOT's format under every protocol
    truncates_results: bool = False  # its toolkit ignores rows after the last frame
    accepts_whole_video: bool = False  # a result may also have rows for the frames outside its sequence
    has_otb_names: bool = False  # toolkits differ in how they write its target numbers
    names_objects: bool = False  # its sequences are named VIDEO-OBJECT, and copies of it by VIDEO alone
    pytracking_prefix: str = ""  # precedes its sequence names in pytracking's result files
    submission_format: str | None = None  # the export format that its server accepts
    got10k_export: Got10kExport = field(default_factory=Got10kExport)


GENERIC = Benchmark(accepts_whole_video=True)
BENCHMARKS = {
    benchmark.name: benchmark
    for benchmark in [
        GENERIC,
        Benchmark("babenko", one_pass.BABENKO, "Babenko", 0),
        Benchmark("coco", has_video=False),
        Benchmark("davis", title="DAVIS", names_objects=True),
        Benchmark("dtb70", one_pass.OTB, "DTB70", 1),
        Benchmark(
            "got10k",
            one_pass.GOT10K,
            "GOT-10k",
            0,
            submission_format="got10k-submission",
            got10k_export=Got10kExport(repetitions_directory="GOT-10k"),
        ),
        Benchmark("lasot", one_pass.LASOT, "LaSOT", 1, truncates_results=True),
        Benchmark("lasot-ext", one_pass.LASOT, "LaSOT extension", 1, truncates_results=True),
        Benchmark("nfs", one_pass.GENERIC, "NfS", 0, pytracking_prefix="nfs_", got10k_export=Got10kExport("NfS/30")),
        Benchmark("nfs240", one_pass.GENERIC, "NfS 240 fps", 0, got10k_export=Got10kExport("NfS/240")),
        Benchmark(
            "otb",
            one_pass.OTB,
            "OTB",
            1,
            has_otb_names=True,
            got10k_export=Got10kExport(leading_rows={"Tiger1": TIGER1_SKIPPED}),
        ),
        Benchmark("tc128", one_pass.OTB, "TC128", 1, pytracking_prefix="tpl_", got10k_export=Got10kExport("TColor128")),
        Benchmark("tlp", title="TLP"),
        Benchmark("tnl2k", one_pass.LASOT, "TNL2K", 1, truncates_results=True),
        Benchmark("trackingnet", one_pass.TRACKINGNET, "TrackingNet", 0, submission_format="trackingnet-submission"),
        Benchmark("uav123", one_pass.OTB, "UAV123", 1, pytracking_prefix="uav_"),
        Benchmark("uav20l", one_pass.OTB, "UAV20L", 1, pytracking_prefix="uav_"),
        Benchmark("visdrone-sot", one_pass.OTB, "VisDrone-SOT", 1),
        Benchmark(
            "vot", title="VOT", default_protocol="vot-reset", anchor_protocol="vot-anchors", has_vot_results=True
        ),
        Benchmark("vot-lt", title="VOT-LT", default_protocol="longterm", has_vot_results=True),
    ]
}


def get_benchmark(dataset: Dataset) -> Benchmark:
    """Return the record that the user named, or that the reader of `dataset` identified, or else the generic one."""
    return BENCHMARKS.get(dataset.benchmark or dataset.layout, GENERIC)


def load_benchmark(source: str | Path, name: str | None) -> Dataset:
    """As `load_dataset`, with the rules of the benchmark `name`, whatever the files indicate. None identifies it.

    Raises:
        InputError: `name` is unknown, or the dataset cannot be read.
    """
    if name is None:
        return load_dataset(source)
    if name.casefold() not in BENCHMARKS:
        raise make_unknown_name_error("benchmark", name, BENCHMARKS)
    benchmark = BENCHMARKS[name.casefold()]
    dataset = load_dataset(source, edition=benchmark.name)
    if get_benchmark(dataset) != benchmark and dataset.name != benchmark.title:
        dataset = replace(dataset, name=benchmark.title or Path(dataset.source).name, full_size=None)
    origin = dataset.origin if benchmark.origin is None else benchmark.origin
    shift = [dataset.origin - origin] * 2 + [0, 0]
    sequences = tuple(replace(sequence, boxes=sequence.boxes + shift) for sequence in dataset.sequences)
    return replace(dataset, sequences=sequences, origin=origin, benchmark=benchmark.name)
