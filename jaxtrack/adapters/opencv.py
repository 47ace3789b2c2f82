"""OpenCV's trackers, as classes with `init` and `update`. They take RGB images, and convert them to BGR."""

from pathlib import Path
from typing import Any

import cv2

from jaxtrack.adapters.nanotrack import NanoTrackV3, is_version_3
from jaxtrack.arrays import Floats, Image
from jaxtrack.errors import InputError


def _get_opencv_type(name: str) -> Any:
    module = getattr(cv2, "legacy", None) if name == "TrackerMOSSE" else cv2
    if not hasattr(module, name):
        raise InputError(
            f"the installed OpenCV {cv2.__version__} has no {name}; uninstall every opencv package, "
            "and install opencv-contrib-python-headless"
        )
    return getattr(module, name)


def _check_model_file(setting: str, path: str) -> str:
    if not Path(path).expanduser().is_file():
        raise InputError(f"setting {setting}: {path} is not a file; give the path of the ONNX model")
    return str(Path(path).expanduser())


class _OpenCvTracker:
    stochastic = False
    type_name: str

    def __init__(self, **parameters: Any) -> None:
        self._type = _get_opencv_type(self.type_name)
        self._arguments = []
        if parameters:
            self._arguments = [getattr(cv2, f"{self.type_name}_Params")()]
            for name, value in parameters.items():
                setattr(self._arguments[0], name, value)

    @classmethod
    def check_available(cls) -> None:
        _get_opencv_type(cls.type_name)

    def init(self, image: Image, box: Floats) -> None:
        x, y, w, h = map(round, box)
        self._tracker = self._type.create(*self._arguments)  # OpenCV ignores a second `init`
        self._tracker.init(cv2.cvtColor(image, cv2.COLOR_RGB2BGR), (x, y, max(w, 1), max(h, 1)))

    def update(self, image: Image) -> Any:
        is_found, box = self._tracker.update(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
        has_score = self.type_name in ("TrackerNano", "TrackerVit")
        return (box, self._tracker.getTrackingScore() if has_score else 1.0) if is_found else None


class Csrt(_OpenCvTracker):
    type_name = "TrackerCSRT"

    def __init__(
        self,
        padding: float = 3.0,
        filter_lr: float = 0.02,
        scale_lr: float = 0.025,
        psr_threshold: float = 0.035,
        use_segmentation: bool = True,
    ) -> None:
        super().__init__(
            padding=padding,
            filter_lr=filter_lr,
            scale_lr=scale_lr,
            psr_threshold=psr_threshold,
            use_segmentation=use_segmentation,
        )


class Kcf(_OpenCvTracker):
    type_name = "TrackerKCF"

    def __init__(self, detect_thresh: float = 0.5, sigma: float = 0.2, interp_factor: float = 0.075) -> None:
        super().__init__(detect_thresh=detect_thresh, sigma=sigma, interp_factor=interp_factor)


class Mil(_OpenCvTracker):
    stochastic = True
    type_name = "TrackerMIL"

    def __init__(self, search_radius: float = 25.0) -> None:
        super().__init__(samplerSearchWinSize=search_radius)


class Mosse(_OpenCvTracker):
    type_name = "TrackerMOSSE"

    def __init__(self) -> None:
        super().__init__()


class Nano(_OpenCvTracker):
    """NanoTrack v2 in `cv2.TrackerNano`, or v3, which that cannot run, in `cv2.dnn`."""

    type_name = "TrackerNano"

    def __new__(cls, backbone: str, neckhead: str) -> Any:
        paths = _check_model_file("backbone", backbone), _check_model_file("neckhead", neckhead)
        return NanoTrackV3(*paths) if is_version_3(paths[0]) else super().__new__(cls)

    def __init__(self, backbone: str, neckhead: str) -> None:
        super().__init__(
            backbone=_check_model_file("backbone", backbone), neckhead=_check_model_file("neckhead", neckhead)
        )


class Vit(_OpenCvTracker):
    type_name = "TrackerVit"

    def __init__(self, net: str, tracking_score_threshold: float = 0.2) -> None:
        super().__init__(net=_check_model_file("net", net), tracking_score_threshold=tracking_score_threshold)


TRACKERS = {tracker.__name__.lower(): tracker for tracker in (Csrt, Kcf, Mil, Mosse, Nano, Vit)}
