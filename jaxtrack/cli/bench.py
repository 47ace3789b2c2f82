from jaxtrack.cli import common as cli


def command(
    data: cli.Data,
    tracker: cli.TrackerName = None,
    config: cli.Config = None,
    assignments: cli.Assignments = None,
    weights: cli.Weights = None,
    plugins: cli.Plugins = None,
    seeds: cli.Seeds = 1,
    sequences: cli.Names = None,
    benchmark: cli.BenchmarkName = None,
    batch: cli.Batch = None,
    executor: cli.Executor = "auto",
    workers: cli.Workers = None,
    chunk: cli.Chunk = 32,
    as_json: cli.Json = False,
) -> None:
    """Time tracking alone, on decoded frames, after compiling."""
    from jaxtrack import Options
    from jaxtrack.runs.speed import load_into_memory, measure_speed

    dataset = cli.load_data(data, benchmark, sequences)
    options = Options(batch, chunk, executor, progress=True, workers=workers)
    loaded_tracker = cli.load_chosen_tracker(tracker, config, assignments, weights)
    speed = measure_speed(loaded_tracker, load_into_memory(dataset), seeds, options)
    cli.print_result(
        as_json,
        {"tracker": loaded_tracker.name, "dataset": dataset.label, **speed._asdict()},
        f"{loaded_tracker.name} on {dataset.label}, {speed.frames} frames",
        f"batched     {speed.fps_batched:.0f} fps",
        f"one stream  {speed.fps_single:.0f} fps",
        f"latency     {speed.latency_median_ms:.2f} ms median, {speed.latency_p99_ms:.2f} ms at the 99th percentile",
        f"warm-up     {speed.warm_up_seconds:.1f} s",
        f"peak memory {speed.peak_memory_bytes / 1e6:,.0f} MB",
        f"parameters  {'unknown' if speed.parameters is None else f'{speed.parameters:,}'}",
        f"FLOPs       {'unknown' if speed.flops_per_frame is None else f'{speed.flops_per_frame:,} per frame'}",
    )
