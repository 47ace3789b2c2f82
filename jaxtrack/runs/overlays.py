"""Overlay videos of a finished run."""

from pathlib import Path

from jaxtrack.datasets import Sequence
from jaxtrack.engine import Job, Options, run_jobs
from jaxtrack.media.overlay import OverlayTrack, write_overlay
from jaxtrack.runs.directory import RunDirectory
from jaxtrack.tracker import Tracker


def load_overlay_track(run: RunDirectory, sequence: Sequence) -> OverlayTrack:
    """Return the first seed's first forward run."""
    result = min(run.read_results(sequence), key=lambda result: result.start.backwards)
    confidence, lost, _ = run.read_details(sequence, result).T
    rows = slice(None, None, -1 if result.start.backwards else 1)
    first = 0 if result.start.backwards else result.start.frame
    return OverlayTrack(run.name, first, result.boxes[rows], confidence[rows], lost[rows] > 0)


def write_overlays(run: RunDirectory, tracker: Tracker, options: Options) -> Path:
    """Write a video of each sequence. Runs do not store diagnostics, so `options.diagnostics` runs `tracker` again."""
    tracks = {sequence: load_overlay_track(run, sequence) for sequence in run.dataset.sequences}
    if options.diagnostics:
        starts = {
            sequence: min(run.protocol.get_starts(sequence), key=lambda start: start.backwards) for sequence in tracks
        }
        seed = run.manifest["seeds"][0]
        reset_rule = run.protocol.reset_rule
        jobs = [
            Job(tracker, sequence, start.box, start.frame, seed=seed, reset_rule=reset_rule)
            for sequence, start in starts.items()
            if not start.backwards
        ]
        for job, track in run_jobs(jobs, options):
            tracks[job.sequence] = tracks[job.sequence]._replace(diagnostics=track.diagnostics)
    for sequence, overlay_track in tracks.items():
        write_overlay(
            run.path / "overlays" / f"{sequence.name}.mp4",
            sequence.images,
            [overlay_track],
            sequence.boxes,
            options.progress,
        )
    return run.path / "overlays"
