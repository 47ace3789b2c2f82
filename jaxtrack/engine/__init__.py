"""Runs trackers: jobs are assigned to batch slots, and slots advance through chunks of frames."""

from jaxtrack.engine.base import BaseEngine
from jaxtrack.engine.dispatch import open_engine, run_jobs
from jaxtrack.engine.jobs import Job, Track, TrackChunk
from jaxtrack.engine.options import EngineStatistics, Options
from jaxtrack.engine.session import Engine
from jaxtrack.engine.stream import Stream

__all__ = [
    "BaseEngine",
    "Engine",
    "EngineStatistics",
    "Job",
    "Options",
    "Stream",
    "Track",
    "TrackChunk",
    "open_engine",
    "run_jobs",
]
