from jaxtrack.cli import common as cli


def command(
    tracker: cli.TrackerName = None,
    config: cli.Config = None,
    assignments: cli.Assignments = None,
    weights: cli.Weights = None,
    plugins: cli.Plugins = None,
    seed: cli.Seed = 0,
) -> None:
    """Serve a tracker to vot-toolkit, over TraX."""
    from jaxtrack.adapters.trax import serve

    serve(cli.load_chosen_tracker(tracker, config, assignments, weights), seed)
