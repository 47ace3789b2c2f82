"""The protocols: where a tracker is initialized, when it is reset, and which scorer applies."""

from collections.abc import Callable
from dataclasses import dataclass

from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.errors import InputError, make_unknown_name_error
from jaxtrack.protocols import long_term, starts, vot
from jaxtrack.protocols.benchmarks import get_benchmark
from jaxtrack.protocols.metrics import Scorer
from jaxtrack.protocols.starts import ResetRule, Start

EaoRange = tuple[int, int]  # the inclusive range of sequence lengths that EAO averages over


@dataclass(frozen=True)
class Protocol:
    name: str
    get_starts: Callable[[Sequence], list[Start]]
    get_scorer: Callable[[Dataset, EaoRange | None], Scorer]
    vot_experiment: str | None = None  # set if result files hold VOT's status codes
    reset_rule: ResetRule | None = None
    uses_confidence: bool = False


def _get_one_pass_scorer(dataset: Dataset, eao_range: EaoRange | None) -> Scorer:
    return get_benchmark(dataset).scorer


def _get_reset_scorer(dataset: Dataset, eao_range: EaoRange | None) -> Scorer:
    return vot.make_reset_scorer(eao_range or dataset.eao_range)


def _get_anchor_scorer(dataset: Dataset, eao_range: EaoRange | None) -> Scorer:
    return vot.make_anchor_scorer(eao_range or vot.ANCHOR_RANGE)


PROTOCOLS = {
    protocol.name: protocol
    for protocol in [
        Protocol("ope", starts.get_ope_starts, _get_one_pass_scorer),
        Protocol("tre", starts.get_tre_starts, _get_one_pass_scorer),
        Protocol("sre", starts.get_sre_starts, _get_one_pass_scorer),
        Protocol("vot-reset", starts.get_ope_starts, _get_reset_scorer, "baseline", reset_rule=vot.RESET_RULE),
        Protocol("vot-unsupervised", starts.get_ope_starts, lambda *_: vot.UNSUPERVISED, "unsupervised"),
        Protocol("vot-anchors", starts.get_anchor_starts, _get_anchor_scorer, "baseline"),
        Protocol("longterm", starts.get_ope_starts, lambda *_: long_term.LONG_TERM, "longterm", uses_confidence=True),
    ]
}


def choose_protocol(dataset: Dataset, name: str | None = None) -> Protocol:
    """Return the protocol `name`, or else the benchmark's default.

    Raises:
        InputError: `name` is unknown, or `dataset` has only photos.
    """
    benchmark = get_benchmark(dataset)
    if not benchmark.has_video:
        raise InputError(f"{dataset.source}: photos are for training; there is nothing to track in them")
    if name is None and all(sequence.anchors is not None for sequence in dataset.sequences):
        name = benchmark.anchor_protocol
    name = benchmark.default_protocol if name is None else name
    if name not in PROTOCOLS:
        raise make_unknown_name_error("protocol", name, PROTOCOLS)
    return PROTOCOLS[name]
