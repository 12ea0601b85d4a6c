"""Every setting of a recipe, with its default. docs/config.md is written from the comments here."""

import math
import re
from dataclasses import asdict, dataclass, field, replace
from functools import reduce
from operator import getitem
from pathlib import PurePath
from typing import Any

from se_core.errors import UserError


@dataclass
class MixingConfig:
    """How speech, noise and a room become one clip. A share is a fraction of the clips."""

    snr_db: tuple[float, float] = (-5, 20)  # range of the signal-to-noise ratio
    high_snr_share: float = 0.15  # clips at 20 to 45 dB instead
    clean_share: float = 0.05  # clips without noise
    noise_only_share: float = 0.02  # clips without speech
    second_noise_share: float = 0.4  # clips with two noises
    white_noise_share: float = 0.06  # noises replaced by white noise, before equalisation
    reverb_share: float = 0.3  # clips in a room; the target keeps its first 100 ms
    late_start_share: float = 0.2  # speech that starts inside the clip; noise does half as often
    speed_share: float = 0.4  # signals played faster or slower
    equaliser_share: float = 0.7  # signals with a random smooth frequency response
    band_edge_share: float = 0.5  # low-passed clips; less often, speech or noise alone is too
    offset_share: float = 0.04  # clips with a DC offset
    level_db: tuple[float, float] = (-45, -10)  # range of the level, in dBFS


def plain_mixing() -> MixingConfig:
    """Speech plus one noise, without augmentation."""
    shares = {name: 0.0 for name in vars(MixingConfig()) if name.endswith("_share")}
    return MixingConfig(snr_db=(-5, 15), level_db=(-35, -15), **shares)


def circle_of_eight() -> list[list[float]]:
    angles = [number * math.pi / 4 for number in range(8)]
    # Adding 0 turns -0.0 into 0.0.
    return [[round(0.1 * f(x), 4) + 0 for f in (math.cos, math.sin)] + [0.0] for x in angles]


@dataclass
class SceneConfig:
    """Several microphones in a room. Lengths are in metres, and a pair is a range."""

    layout: str | None = None  # array or head; by default there is one microphone
    # [x, y, z] of each microphone of an array; by default 8 on a circle of radius 0.1
    microphones: list[list[float]] = field(default_factory=circle_of_eight)
    position_error: float = 0.003  # the largest standard deviation of an array's positions
    sofa: str | None = None  # a SOFA file with a head's responses; by default a rigid sphere
    # that file's receivers, from 0: left front, left rear, right front, right rear
    sofa_receivers: list[int] = field(default_factory=lambda: [0, 1, 2, 3])
    head_size: tuple[float, float] = (0.85, 1.15)  # relative to the sphere or the file's head
    head_variation: float = 1  # how far shadows are deepened and rippled; 0 leaves them alone
    smallest_room: tuple[float, float, float] = (3, 3, 2)  # length, width and height
    largest_room: tuple[float, float, float] = (10, 10, 5)  # the same
    absorption: tuple[float, float] = (0.1, 0.7)  # of the walls, in rooms without a tail
    tail_share: float = 0.5  # rooms whose reverberation goes on past the sixth reflection
    rt60: tuple[float, float] = (0.15, 1.0)  # of those rooms, in seconds
    anechoic_share: float = 0.04  # rooms without any reflection
    heights: tuple[float, float] = (0.5, 4.5)  # of microphones and sources, as far as they fit
    target_distance: tuple[float, float] = (0.5, 2.5)  # from the middle of the microphones
    target_degrees: float = 180  # how far from straight ahead the target may be
    apart_degrees: float = 0  # how far from the target's direction other sources stay
    talker_distance: float = 3  # other talkers are further than this, if the room allows it
    positions: int = 3  # stored in each room for noises, and as many for other talkers
    most_noises: int = 10  # in the clips with several, which are `mixing.second_noise_share`
    speech_shaped_share: float = 0.05  # clips whose first noise has the spectrum of speech
    uncorrelated_share: float = 0.07  # clips whose noise differs at each microphone, like wind
    talkers_share: float = 0.5  # clips with other talkers
    talkers: tuple[int, int] = (8, 16)  # how many those are
    sir_db: tuple[float, float] = (5, 10)  # the target's level over theirs
    gain_error_db: float = 2  # the most that a microphone's gain is off
    sensor_noise_db: tuple[float, float] = (-65, -30)  # relative to the mixture
    measured_share: float = 0.15  # clips in the measured rooms of `data.responses`, if any
    # measured rooms whose files or folders match these patterns are only tested on
    test_rooms: list[str] = field(default_factory=lambda: ["*simroom*"])


@dataclass
class DataConfig:
    speech: Any = None  # clean speech: a folder, a Kaldi wav.scp, or a list of them
    noise: Any = None  # noise, given in the same way
    responses: Any = None  # measured room responses; optional
    clean: Any = None  # with `noisy`, ready-made pairs to train on instead of speech and noise
    noisy: Any = None  # the noisy side of those pairs, matched by name or DNS file id
    test: str | None = None  # an outside test set to score on: a folder with clean/ and noisy/
    seed: int = 0  # for splits, shards, rooms and the fixed mixtures
    held_out_share: float = 0.04  # cut from train for each missing split, at most an hour
    simulated_rooms: int = 200  # rooms to simulate for training
    mixing: MixingConfig = field(default_factory=MixingConfig)
    scene: SceneConfig = field(default_factory=SceneConfig)
    fixed_mixtures: int = 0  # mix this many training pairs once, drawn by duration
    fixed_seconds: float = 10  # the length of each of those pairs
    test_mixing: MixingConfig = field(default_factory=plain_mixing)
    valid_clips: int = 40  # validation pairs
    test_clips: int = 150  # test pairs to mix; a paired corpus keeps all of its own
    more_test_clips: int = 50  # pairs in each further test set of a `scene`
    test_seconds: float = 6  # the length of a mixed validation or test pair
    shard_minutes: float = 20  # audio in one shard
    shards: str | None = None  # a folder or fsspec URL for the shards; else the experiment's
    task: int = 0  # which of `tasks` this process is, counted from 0
    tasks: int = 1  # above 1, stage 01 only writes its share of the shards
    workers: int | None = None  # processes for stage 01; by default one for each core


@dataclass
class OptimiserConfig:
    name: str = "muon"  # muon (Adam for all but the weight matrices) or adam
    rate: float = 5e-3  # the peak learning rate
    init_factor: float = 0.2  # multiplies the rate when training starts from `train.init`
    weight_decay: float = 0.01  # on weight matrices
    warmup: float = 0.03  # share of the run over which the rate rises
    decay: float = 0.6  # share of the run, at its end, over which the rate falls
    decay_shape: str = "linear"  # linear or cosine
    lowest_rate: float = 1e-6  # where the rise starts and the fall ends
    clip_norm: float = 3  # the largest gradient norm


@dataclass
class TrainConfig:
    # `type`, a class such as se_core.models.CoFiLite, and that class's arguments
    model: dict[str, Any] = field(default_factory=dict)
    # `type`, a class such as se_core.training.losses.HybridLoss, and its arguments
    loss: dict[str, Any] = field(default_factory=dict)
    loss_level_db: float | None = -26  # scale each clip to this level before the loss
    optimiser: OptimiserConfig = field(default_factory=OptimiserConfig)
    steps: int | None = None  # stop after this many steps
    max_time: str | None = None  # or after this long: 90s, 20m, 1h30m; the schedule fits the sooner
    init: str | None = None  # start from a shipped model's name, a .safetensors or a .ckpt
    seed: int = 0  # for the first weights and the batches
    batch: int = 16  # clips in a step, for each process
    clip_seconds: float = 3  # the length of a training clip
    balance: float = 0.5  # 1 draws speakers and noise kinds evenly, 0 by their duration
    pool_hours: float = 4  # audio of each kind that a process holds in memory, 115 MB an hour
    window_steps: int = 1000  # steps before the pool moves on to other shards
    validations: int = 10  # how often to validate in a run
    monitor: str = "valid/pesq"  # picks the best weights: highest wins, or lowest for a loss
    save_seconds: float = 60  # time between checkpoints
    logger: str = "csv"  # csv, or wandb for both
    accelerator: str = "auto"  # auto, cpu or gpu
    compile: bool = False  # on a GPU, spend a minute or two on torch.compile for faster steps
    precision: str = "float32"  # or bf16, for the products on a GPU
    devices: int = 1  # processes on each node
    nodes: int = 1  # machines
    workers: int = 0  # loader processes, each with a pool of its own


@dataclass
class DistillConfig:
    """More training, with a teacher. What is not set here is as in `train`."""

    teacher: str | None = None  # a shipped model's name or a weights file; none skips the stage
    teacher_share: float = 0.3  # the weight of the teacher's output in the loss
    rate: float = 1e-3  # the peak learning rate
    steps: int | None = 2000  # stop after this many steps
    max_time: str | None = None  # or after this long
    validations: int = 2  # how often to validate

    def applied_to(self, train: TrainConfig) -> TrainConfig:
        own = {name: getattr(self, name) for name in ("steps", "max_time", "validations")}
        optimiser = replace(train.optimiser, rate=self.rate)
        # Another seed, so that it does not meet the first stage's batches again.
        return replace(train, **own, optimiser=optimiser, init=None, seed=train.seed + 1)


@dataclass
class QuantizeConfig(DistillConfig):
    """The 8-bit model. What is not set here is as in `train`."""

    mode: str = "w8a8"  # none, after (static, no training), weights (inputs stay float) or w8a8
    calibration_batches: int = 50  # batches on which the first ranges are observed
    teacher: str | None = "float"  # float is the model before quantisation
    rate: float = 3e-4  # the peak learning rate


@dataclass
class ScoreConfig:
    metrics: list[str] | None = None  # such as [pesq, stoi, si_sdr]; by default as `se score`
    more_tests: list[str] | None = None  # which further test sets to score, by name; by default all
    workers: int | None = None  # processes for stage 06; by default one for each core


@dataclass
class SlurmConfig:
    """For launcher=slurm. Training jobs get `train.nodes` nodes of `train.devices` tasks."""

    partition: str | None = None  # by default the cluster's own
    time: str = "24h"  # a job's time limit; one that reaches it saves and is requeued
    cpus: int = 4  # cores for each task
    memory: str = "16G"  # for each node
    gpus: bool = True  # give each training task a GPU
    prepare_tasks: int = 1  # split stage 01 into a job array of this size
    training_stages: list[int] = field(default_factory=lambda: [2, 3, 4])  # the others get one task
    options: dict[str, Any] = field(default_factory=dict)  # more sbatch options, such as account


@dataclass
class Config:
    name: str = "model"  # what the model is called in its file and in reports
    launcher: str = "local"  # local, or slurm to submit the stages as jobs
    data: DataConfig = field(default_factory=DataConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    server: TrainConfig = field(default_factory=TrainConfig)
    distill: DistillConfig = field(default_factory=DistillConfig)
    quantize: QuantizeConfig = field(default_factory=QuantizeConfig)
    score: ScoreConfig = field(default_factory=ScoreConfig)
    slurm: SlurmConfig = field(default_factory=SlurmConfig)


# Settings that name files. `shards` may be a URL and the last four a model's name.
PATH_KEYS = {
    "data": ("speech", "noise", "responses", "clean", "noisy", "test", "shards"),
    "data.scene": ("sofa",),
    "train": ("init",),
    "server": ("init",),
    "distill": ("teacher",),
    "quantize": ("teacher",),
}


def portable(config: Config) -> dict[str, Any]:
    """The settings with only the last part of each path, to go into files that people pass on."""
    settings = asdict(config)
    del settings["launcher"], settings["slurm"]  # which may name accounts and addresses
    for section, keys in PATH_KEYS.items():
        values = reduce(getitem, section.split("."), settings)
        for key in keys:
            paths = as_list(values[key])
            values[key] = ", ".join(PurePath(path).name for path in paths) or None
    return settings


def as_list(paths: str | list[str] | None) -> list[str]:
    return [paths] if isinstance(paths, str) else list(paths or [])


def parse_duration(text: str) -> float:
    """Seconds from 90s, 20m, 1.5h, 1h30m, 2d or 01:30:00. A bare number could be any unit."""
    text = text.strip().lower().replace(" ", "")
    number = r"(\d+(?:\.\d+)?)"
    clock = re.fullmatch(r"(?:(\d+)[-:])?(\d+):(\d\d):(\d\d)", text)
    units = re.fullmatch(rf"(?:{number}d)?(?:{number}h)?(?:{number}m(?:in)?)?(?:{number}s)?", text)
    match = clock or units
    days, hours, minutes, seconds = map(float, match.groups(0)) if match else (0, 0, 0, 0)
    seconds += 60 * (minutes + 60 * (hours + 24 * days))
    if seconds <= 0:
        raise UserError(f"{text!r} is not a length of time. Write it like 90s, 20m or 1h30m.")
    return seconds
