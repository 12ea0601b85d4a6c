"""Validation and test scenes. Their conditions are fixed here, so that scores can be compared.

Every clip gets a room of its own. Only the array's geometry or the head's table comes from the
settings.
"""

from dataclasses import dataclass, replace

from se_core.config import SceneConfig

NOISE_DEGREES, DRY_SNR_DB = (-45, -90), (-5, 0, 5)


@dataclass(frozen=True)
class Conditions:
    scene: SceneConfig
    snr_db: tuple[float, float] = (-5, 10)
    level_db: tuple[float, float] = (-35, -20)
    # One noise, as far away as the target, goes through NOISE_DEGREES and DRY_SNR_DB in turn.
    has_loudspeakers: bool = False
    is_measured: bool = False
    # The fastest turning in degrees a second: of the microphones, and of sources round them.
    listener_turns: float = 0
    target_turns: float = 0
    noise_turns: float = 0

    def is_speech_shaped(self, number: int) -> bool:
        """With loudspeakers, six clips have recorded noise, and the next six speech-shaped."""
        return self.has_loudspeakers and number // 6 % 2 == 1


_ARRAY = SceneConfig(
    layout="array",
    position_error=0,
    tail_share=0,
    anechoic_share=0,
    gain_error_db=0,
    sensor_noise_db=(-200, -200),
)
_FEW_NOISES = replace(_ARRAY, most_noises=3, talkers_share=0, sensor_noise_db=(-50, -50))
_HEAD = SceneConfig(
    layout="head",
    head_size=(0.9, 1.1),
    smallest_room=(3, 3, 2.5),
    largest_room=(8, 5, 3),
    tail_share=1,
    rt60=(0.15, 0.4),
    anechoic_share=0,
    heights=(1.4, 1.4),
    target_distance=(1.5, 1.5),
    target_degrees=0,
    most_noises=1,
    talkers_share=0,
    gain_error_db=1,
    sensor_noise_db=(-50, -50),
)
_PARTY = replace(
    _HEAD,
    rt60=(0.3, 0.6),
    heights=(1.2, 1.7),
    target_distance=(1, 1.5),
    target_degrees=10,
    apart_degrees=40,
    talker_distance=1,
    talkers_share=1,
    talkers=(2, 4),
    sir_db=(0, 5),
)
# "test" also makes the validation set. The others go to more_tests/.
SETS = {
    "array": {
        "test": Conditions(_ARRAY, level_db=(-60, -20)),
        "challenging": Conditions(_ARRAY, snr_db=(-10, -5), level_db=(-60, -20)),
        "moving": Conditions(_FEW_NOISES, listener_turns=30, target_turns=15),
        "measured": Conditions(_FEW_NOISES, is_measured=True),
    },
    "head": {
        "test": Conditions(_HEAD, has_loudspeakers=True),
        "hard": Conditions(_PARTY, snr_db=(0, 5), noise_turns=40),
    },
}


def sets_for(own: SceneConfig) -> dict[str, Conditions]:
    kept = {name: getattr(own, name) for name in ("microphones", "sofa", "sofa_receivers")}
    if own.sofa:
        kept |= {"head_size": (1, 1), "head_variation": 0}
    sets = SETS[str(own.layout)]
    return {name: replace(one, scene=replace(one.scene, **kept)) for name, one in sets.items()}
