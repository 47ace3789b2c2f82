"""Everything that determines a training run's result. The defaults are the paper's, which are MemTrack's."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from dawn_jax.architecture import Architecture
from dawn_jax.settings import Settings
from jaxtrack.errors import InputError, make_unknown_name_error
from jaxtrack.settings import apply_assignments, override, setting
from jaxtrack.storage.files import read_toml

RECIPE_DIRECTORY = Path(__file__).parent.with_name("recipes")


@dataclass(frozen=True)
class ClipConfig:
    """How clips are rendered. Lengths are in pixels of the crop, and each `*_share` is a probability."""

    frames: int = setting(16, "searched frames in a clip, after the first", 1, 256)
    span: int = setting(0, "video frames that a clip may cover; 0 is the whole track", 0, 10**6)
    uses: int = setting(1, "steps that use each clip, mirrored in turn; raise it if rendering limits a GPU", 1, 16)
    photo_weight: float = setting(2.0, "how much more often a photo is used than a video frame", 0, 100)
    shift: float = setting(4.0, "largest displacement of the target in a search crop", 0, 256)
    zoom: float = setting(0.03, "standard deviation of a search crop's log scale", 0, 1)
    stretch: float = setting(0.03, "standard deviation of a search crop's log aspect ratio", 0, 1)
    write_shift: float = setting(4.6, "standard deviation of a written box's position", 0, 64)
    write_zoom: float = setting(0.058, "standard deviation of a written box's log width and height", 0, 1)
    wrong_write_share: float = setting(0.0, "frames that write a wrong box", 0, 1)
    drift: float = setting(0.0, "strength of the rotation, deformation and color drift given to photos", 0, 4)
    ageing_share: float = setting(0.0, "photos that blend gradually into another image", 0, 1)
    degrade: float = setting(0.0, "strength of flips, gray, blur, noise and low resolution", 0, 2)
    part_share: float = setting(0.0, "clips that follow a part of the labeled object", 0, 1)
    cutout_share: float = setting(0.0, "outlined objects that are moved over another photo", 0, 1)
    distractors: float = setting(0.0, "mean number of distractors pasted beside the target", 0, 8)
    occlusion_share: float = setting(0.0, "clips in which an occluder crosses the target", 0, 1)
    leaving_share: float = setting(0.0, "other clips, in which the target leaves the frame", 0, 1)
    missed_share: float = setting(0.0, "search crops that miss the target", 0, 1)
    impostor_share: float = setting(0.0, "search crops that show another video's target, to reject and to box", 0, 1)
    rotation_share: float = setting(0.0, "clips in which the target turns by up to a full circle", 0, 1)
    lighting_share: float = setting(0.0, "clips with sudden changes of lighting", 0, 1)
    group_share: float = setting(0.0, "clips in which the target is one of a group of similar objects", 0, 1)
    scene_margin: int = setting(0, "pixels rendered around each crop, in which the model moves it", 0, 256)
    closed_loop_share: float = setting(0.0, "clips whose crops and writes follow the model's predictions", 0, 1)
    open_loop_until: float = setting(0.0, "fraction of the steps before the closed-loop stage; they are faster", 0, 1)
    size_bias_share: float = setting(0.0, "closed-loop clips with a large, lasting error in the box's size", 0, 1)


@dataclass(frozen=True)
class OptimizerConfig:
    name: Literal["adam", "muon"] = setting("adam", "muon is for matrices and kernels, with Adam for the rest")
    learning_rate: float = setting(1e-4, "at its peak", 0, 10)
    schedule: Literal["stairs", "linear"] = setting("stairs", "x0.8 every 10,000 steps, or warm-up then down to 0")
    l2: float = setting(1e-4, "weight of half the squared weights in the loss", 0, 1)
    weight_decay: float = setting(0.0, "decoupled weight decay", 0, 10)
    clip_norm: float = setting(20.0, "largest global norm of the gradient", 1e-6, 1e6)
    trunk_rate: float = setting(1.0, "the trunk's fraction of the learning rate; 0 freezes it", 0, 1)
    frozen: str = setting("", "space-separated name prefixes of the trunk layers to freeze; * matches any text")
    averaged_share: float = setting(0.0, "the result is the mean of the weights over this last part of the steps", 0, 1)


@dataclass(frozen=True)
class Recipe:
    architecture: Architecture = field(default_factory=Architecture)
    settings: Settings = field(default_factory=Settings)  # for validation, and stored with the weights
    clips: ClipConfig = field(default_factory=ClipConfig)
    optimiser: OptimizerConfig = field(default_factory=OptimizerConfig)
    pretrained: str = setting("", "the trunk's ImageNet weights: a name on huggingface.co, or a safetensors file")
    steps: int = setting(100_000, "optimizer steps", 1, 10**9)
    batch: int = setting(8, "clips in a step", 1, 4096)
    seed: int = setting(0, "of the initial weights and the clips", 0, 2**31 - 1)
    loss: Literal["balanced", "quality"] = setting("balanced", "the paper's labels, or scores that predict overlap")
    attention_loss: float = setting(0.0, "weight of a loss that points the attention at the target", 0, 10)
    cross_attention_loss: float = setting(0.0, "weight of a loss on which cells it finds inside the box", 0, 10)
    write_loss: float = setting(0.0, "weight of a loss that makes the foreground controller skip bad writes", 0, 10)
    checkpoint_every: int = setting(1000, "steps between checkpoints", 1, 10**9)
    validate_every: int = setting(5000, "steps between validations by tracking", 1, 10**9)

    def __post_init__(self) -> None:
        if self.clips.closed_loop_share and not self.clips.scene_margin:
            raise InputError("clips.closed_loop_share needs a clips.scene_margin above 0")
        if self.clips.scene_margin and (self.architecture.head == "correlation" or self.architecture.writes == "crops"):
            raise InputError('clips.scene_margin needs a head that predicts boxes, and architecture.writes="features"')

    @property
    def scene_size(self) -> int:
        """The side of a rendered frame, in pixels."""
        return self.architecture.search_size + 2 * self.clips.scene_margin

    @property
    def open_loop_step_count(self) -> int:
        return round(self.clips.open_loop_until * self.steps)

    def list_stages(self) -> list[tuple["Recipe", range]]:
        """Return the recipe and the step indices of the open-loop stage, which needs no scenes, and of the rest."""
        open_loop = replace(self, clips=replace(self.clips, scene_margin=0, closed_loop_share=0))
        return [(open_loop, range(self.open_loop_step_count)), (self, range(self.open_loop_step_count, self.steps))]


def get_identity(recipe: Recipe) -> dict[str, Any]:
    """Return the keys of `recipe` that affect the trained weights."""
    return {name: value for name, value in asdict(recipe).items() if not name.endswith("_every")}


def find_recipe(name: str, directory: Path = Path()) -> Path:
    """Return the file `name`, relative to `directory`, or else the packaged recipe of that name."""
    path = directory / name
    packaged = {file.stem: file for file in RECIPE_DIRECTORY.glob("dawn*.toml")}
    if path.is_file() or name.endswith(".toml"):
        return path
    if name not in packaged:
        raise make_unknown_name_error("recipe", name, packaged)
    return packaged[name]


def _read_recipe_chain(path: Path, assignments: Iterable[str], visited_paths: tuple[Path, ...]) -> Recipe:
    if path.resolve() in visited_paths:
        raise InputError(f"{path}: the recipe extends itself")
    values = apply_assignments(read_toml(path), assignments)
    base = Recipe()
    if "extends" in values:
        base_path = find_recipe(str(values.pop("extends")), path.parent)
        base = _read_recipe_chain(base_path, (), (*visited_paths, path.resolve()))
    return override(base, values)


def read_recipe(path: Path, assignments: Iterable[str] = ()) -> Recipe:
    """Read a TOML recipe over the one that its key `extends` names, and apply KEY=VALUE `assignments`.

    Raises:
        InputError: A key is unknown, a value is invalid, or the recipes extend each other in a cycle.
    """
    return _read_recipe_chain(path, assignments, ())
