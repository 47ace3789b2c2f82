"""`jaxtrack train`. The command line loads it through an entry point, so it imports nothing from `jaxtrack.cli`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def train(
    recipe: Annotated[str, Argument(metavar="RECIPE", help="A TOML file, or dawn, dawn-rpn or dawn-lite.")],
    data: Annotated[list[str], Option("--data", metavar="DATA...", help="Datasets to train on.")],
    out: Annotated[
        Path | None, Option("--out", metavar="DIR", help="The run's directory. Default: RECIPE-trained.")
    ] = None,
    more_data: Annotated[list[str] | None, Argument(hidden=True, metavar="")] = None,  # lets one --data name several
    validate: Annotated[
        str | None, Option("--validate", metavar="DATA", help="Default: the first val split in --data.")
    ] = None,
    weights: Annotated[
        str | None, Option("--weights", metavar="PATH", help="The initial weights, or a shipped model's name.")
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a key of the recipe; repeatable.")
    ] = None,
    plugins: Annotated[
        list[str] | None, Option("--plugin", metavar="MODULE", help="Import a module or file.py; repeatable.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as one JSON object.")] = False,
) -> None:
    """Train a DAWN model. Run it again to resume."""
    from dawn_jax.training.job import run_training
    from jaxtrack.runtime.plugins import load_plugins
    from jaxtrack.runtime.process import set_up_process

    set_up_process()
    load_plugins(plugins or ())
    out = out or Path(f"{Path(recipe).stem}-trained")
    outcome = run_training(recipe, [*data, *(more_data or ())], out, validate, weights, assignments or ())
    result: dict[str, Any] = {
        "weights": str(out),
        "steps": outcome.recipe.steps,
        "sha256": outcome.model.compute_digest(),
    }
    lines = []
    if outcome.after:
        stages = {"before": outcome.before, "after": outcome.after}
        result["validation"] = {"dataset": outcome.after.dataset.label, "notes": outcome.after.all_notes}
        lines = [f"Validation on {outcome.after.dataset.label}"]
        for stage, scores in stages.items():
            if scores and scores.metrics:
                result["validation"][stage] = scores.metrics
                lines.append(f"  {stage:6} {scores.primary_metric} {scores.metrics[scores.primary_metric]:.3f}")
        lines += [f"Note: {note}." for note in outcome.after.all_notes]
    lines.append(f"Trained for {outcome.recipe.steps} steps; track with --weights {out}")
    print(json.dumps(result) if as_json else "\n".join(lines))
