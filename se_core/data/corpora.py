"""Listing a corpus: its files, who speaks in each, and the split that its folders name."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from se_core.errors import UserError
from se_core.runtime.audio import find_audio
from se_core.scoring.pairing import pair_folders

# train, test, LibriSpeech's dev-clean and VoiceBank's clean_trainset_28spk_wav all match.
SPLIT_FOLDER = re.compile(
    r"(?:(?:clean|noisy)_)?(train(?:ing)?|valid(?:ation)?|val|dev|test(?:ing)?|eval)"
    r"(?:_?set(?:_\w+)?|[-_](?:clean|other|wav)[-_\d]*)?",
    re.IGNORECASE,
)
# These say nothing about the speaker. DR1 to DR8 are TIMIT's dialect regions.
PLAIN_FOLDER = re.compile(r"wavs?\d*|flac|audio|clips|dr\d", re.IGNORECASE)
MICROPHONE_NAME = re.compile(r"ch\d+")  # DEMAND has one recording in each folder
SPEAKER_IN_NAME = (
    re.compile(r".*_(reader_\d+)_.*"),  # DNS Challenge
    re.compile(r"([ps]\d{3})_\d{3}(?:_mic\d)?"),  # VCTK and VoiceBank
    re.compile(r"(\d+)-\d+-\d{4}"),  # LibriSpeech
)


@dataclass(frozen=True)
class Recording:
    kind: str  # speech, noise, response or pair
    name: str  # its path within the corpus
    paths: tuple[Path, ...]  # one file, or a pair's clean and noisy files
    unit: str  # what must stay in one split: a speaker, or else the recording itself
    group: str  # what batches are balanced over: a speaker, or a kind of noise
    split: str | None  # train, valid or test, where a folder says so
    seconds: float = 0.0
    was_cut: bool = False  # from train into another split, by us


def list_recordings(kind: str, sources: Sequence[Path]) -> list[Recording]:
    """Everything in these folders or Kaldi lists."""
    recordings: list[Recording] = []
    for source, prefix in zip(sources, _prefixes(sources), strict=True):
        if listing := _kaldi_list(source):
            found = list(_read_kaldi(kind, listing, prefix))
        else:
            found = _describe(kind, source, prefix, [(path,) for path in find_audio(source)])
        if not found:
            raise UserError(f"{source} holds no audio files, such as .wav. Check the path.")
        recordings += found
    return recordings


def list_pairs(clean: Sequence[Path], noisy: Sequence[Path]) -> tuple[list[Recording], list[Path]]:
    """The pairs in matching clean and noisy folders, and the files without a partner."""
    if len(clean) != len(noisy):
        raise UserError(
            f"data.clean has {len(clean)} folders and data.noisy {len(noisy)}. Give as many."
        )
    recordings, unpaired = [], []
    for clean_folder, noisy_folder, prefix in zip(clean, noisy, _prefixes(clean), strict=True):
        pairing = pair_folders([clean_folder, noisy_folder])
        recordings += _describe("pair", clean_folder, prefix, list(pairing.groups.values()))
        unpaired += pairing.unpaired
    return recordings, unpaired


def _prefixes(sources: Sequence[Path]) -> list[str]:
    """Names stay distinct across sources without holding anything of the machine's own paths."""
    if len(sources) == 1:
        return [""]
    return [f"{number}-{source.name}/" for number, source in enumerate(sources, 1)]


def split_named_by(folder: str) -> str | None:
    match = SPLIT_FOLDER.fullmatch(folder)
    if match is None:
        return None
    return {"tr": "train", "te": "test", "ev": "test"}.get(match[1][:2].lower(), "valid")


def _describe(kind: str, root: Path, prefix: str, files: list[tuple[Path, ...]]) -> list[Recording]:
    names = [paths[0].relative_to(root) for paths in files]
    folders = _telling_folders(names)
    recordings = []
    for paths, relative, folder in zip(files, names, folders, strict=True):
        name = prefix + relative.as_posix()
        splits = filter(None, map(split_named_by, relative.parent.parts))
        # A root called "test" is the user's to train on, unless it is one source of several.
        split = next(splits, split_named_by(root.name) if prefix else None)
        if kind in ("speech", "pair"):
            unit = group = _speaker_in(relative.stem) or folder or name
        else:
            is_one_of_many = MICROPHONE_NAME.fullmatch(relative.stem)
            unit = prefix + relative.parent.as_posix() if is_one_of_many else name
            group = folder or prefix
        recordings.append(Recording(kind, name, paths, unit, group, split))
    return recordings


def _telling_folders(names: Sequence[PurePath]) -> list[str]:
    """Each file's first folder that is neither a split nor a wrapper round the whole corpus."""

    def tells(folder: str) -> bool:
        return not split_named_by(folder) and not PLAIN_FOLDER.fullmatch(folder)

    chains = [list(filter(tells, name.parent.parts)) for name in names]
    while chains and all(len(chain) > 1 and chain[0] == chains[0][0] for chain in chains):
        chains = [chain[1:] for chain in chains]
    return [chain[0] if chain else "" for chain in chains]


def _speaker_in(stem: str) -> str | None:
    matches = (pattern.fullmatch(stem) for pattern in SPEAKER_IN_NAME)
    return next((match[1] for match in matches if match), None)


def _kaldi_list(source: Path) -> Path | None:
    listing = source if source.suffix.lower() == ".scp" else source / "wav.scp"
    return listing if listing.is_file() else None


def files_of_kaldi_list(source: Path) -> list[Path]:
    """The existing files that `source` points to, if it is a Kaldi list or a folder with one."""
    if (listing := _kaldi_list(source)) is None:
        return []
    audio = [recording.paths[0] for recording in _read_kaldi("speech", listing, "")]
    return [path for path in (listing.with_name("utt2spk"), *audio) if path.is_file()]


def _read_kaldi(kind: str, listing: Path, prefix: str) -> Iterator[Recording]:
    """A wav.scp, with speakers from the utt2spk beside it."""
    speaker_list = listing.with_name("utt2spk")
    speakers = _read_table(speaker_list) if speaker_list.is_file() else {}
    split = split_named_by(listing.parent.name) if prefix else None
    for key, location in _read_table(listing).items():
        if location.endswith("|"):
            raise UserError(
                f"{listing} gives a command for {key}, and commands are never run. "
                "Write that audio to a file and list its path."
            )
        # Kaldi reads relative paths from the working folder; a moved corpus has them beside it.
        beside = listing.parent / location
        path = beside if beside.is_file() else Path(location).absolute()
        speaker = speakers.get(key) or _speaker_in(path.stem) or prefix + key
        yield Recording(kind, prefix + key, (path,), speaker, speaker, split)


def _read_table(path: Path) -> dict[str, str]:
    table = {}
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    for number, line in enumerate(lines, 1):
        match line.strip().split(maxsplit=1):
            case [key, _] if key in table:
                raise UserError(f"{path}, line {number}: {key} is listed twice. Remove one.")
            case [key, value]:
                table[key] = value
            case [key]:
                raise UserError(f"{path}, line {number}: only {key!r}. Write `ID VALUE` there.")
    return table


def find_test_pairs(folder: Path) -> tuple[Path, Path]:
    """The clean and the noisy folder of a test set such as DNS 2020 or VoiceBank-DEMAND."""
    children = sorted(folder.iterdir()) if folder.is_dir() else []
    testing = [
        child
        for child in children
        if child.is_dir() and split_named_by(child.name) in (None, "test")
    ]
    clean, noisy = (
        [child for child in testing if child.name.lower().startswith(side)]
        for side in ("clean", "noisy")
    )
    if len(clean) != 1 or len(noisy) != 1:
        found = ", ".join(child.name for child in children[:8]) or "nothing"
        raise UserError(
            f"data.test is {folder}, which holds {found}. Give a folder with one subfolder "
            "whose name starts with clean and one whose name starts with noisy."
        )
    return clean[0], noisy[0]
