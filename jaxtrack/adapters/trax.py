"""Lets vot-toolkit drive a tracker over the TraX protocol."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxtrack.arrays import Floats
from jaxtrack.boxes import get_enclosing_box
from jaxtrack.datasets.regions import polygon_to_box
from jaxtrack.engine.stream import Stream, run_key
from jaxtrack.errors import InputError
from jaxtrack.media.images import decode
from jaxtrack.tracker import Tracker


def _region_to_box(region: Any) -> Floats:
    if region.type == "rectangle":
        return np.array(region.bounds())
    points = np.array(list(region))
    return polygon_to_box(points) if len(points) == 4 else get_enclosing_box(points)


def serve(tracker: Tracker, seed: int = 0) -> None:
    """Answer TraX requests on standard input and output until the client quits."""
    try:
        import trax
    except ImportError:
        raise InputError("TraX needs the package vot-trax: install dawn-jax with its `trax` extra") from None
    stream = Stream(tracker)
    with trax.Server(
        [trax.Region.RECTANGLE, trax.Region.POLYGON], [trax.Image.PATH], tracker_name=tracker.name
    ) as server:
        while (request := server.wait()).type != trax.TraxStatus.QUIT:
            path = Path(request.image["color"].path())
            image = decode(path.read_bytes(), path)
            if request.type == trax.TraxStatus.INITIALIZE:
                box = _region_to_box(request.objects[0][0])
                confidence = 1.0
                # The name of the sequence's directory gives the key that `eval` uses for it.
                stream.init(
                    image, box, run_key(seed, (path.parent.parent if path.parent.name == "color" else path.parent).name)
                )
            else:
                box, confidence, _, _ = stream.update(image)
            server.status([(trax.Rectangle.create(*box.tolist()), {"confidence": float(confidence)})])
