"""The rates and channel counts that the runtime takes."""

from se_core.errors import UserError

MIN_RATE, MAX_RATE = 8_000, 192_000
MAX_CHANNELS = 32
BLOCK_SAMPLES = 1 << 17  # long audio moves in blocks of this many samples, all channels together


def check_layout(name: str, rate: float, channels: int) -> None:
    """Refuse a rate or channel count that no recording has. `name` says whose they are."""
    if not MIN_RATE <= rate <= MAX_RATE:
        raise UserError(
            f"{name} has a rate of {rate} Hz, and {MIN_RATE} to {MAX_RATE} Hz is supported. "
            "Correct the rate if it is wrong, or else resample the audio."
        )
    if not 1 <= channels <= MAX_CHANNELS:
        raise UserError(
            f"{name} has {channels} channels, and 1 to {MAX_CHANNELS} are supported. "
            "Correct the count if it is wrong, or else split the channels up."
        )
