"""A few files in the layouts of real corpora."""

from tests.corpus import hiss, voice, write


def write_librispeech(root):
    for number, part in enumerate(
        ["train-clean-100", "train-clean-360", "dev-clean", "test-clean"]
    ):
        chapter = root / part / f"8{number}" / "121123"
        write(chapter / f"8{number}-121123-0000.flac")
        (chapter / f"8{number}-121123.trans.txt").write_text("not audio")


def write_dns_2020(root):
    for number in range(4):
        write(root / f"datasets/clean/book_00000_chp_0009_reader_0670{number}_0.wav")
        write(root / f"datasets/noise/zzznDcamMp{number}.wav", hiss)


def write_binaurec(root, rear="rear"):
    """One scene on the dummy head with two noises, and one from another part of the archive."""
    signals = {"target": voice, "noise_ssn": hiss, "noise_freesound": hiss, "mixture_ssn": hiss}
    for part in ("with_head", "without_head"):
        scene = root / "data/measured" / part / "scenarioA_snr-5_11100"
        for signal, make in signals.items():
            for microphone in ("left_front", f"left_{rear}", "right_front", f"right_{rear}"):
                write(scene / f"{signal}_{microphone}.wav", make)
    return root
