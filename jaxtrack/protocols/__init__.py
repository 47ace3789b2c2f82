"""When trackers are initialized and reset, and how their results are scored. This package does not import JAX."""

from jaxtrack.protocols.benchmarks import Benchmark, get_benchmark, load_benchmark
from jaxtrack.protocols.metrics import METRICS, Result
from jaxtrack.protocols.registry import PROTOCOLS, EaoRange, Protocol, choose_protocol
from jaxtrack.protocols.scoring import Scores, score_results
from jaxtrack.protocols.starts import Start

__all__ = [
    "METRICS",
    "PROTOCOLS",
    "Benchmark",
    "EaoRange",
    "Protocol",
    "Result",
    "Scores",
    "Start",
    "choose_protocol",
    "get_benchmark",
    "load_benchmark",
    "score_results",
]
