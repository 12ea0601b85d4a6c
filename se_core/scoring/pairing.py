"""Finding the same recording in several folders."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from se_core.errors import UserError
from se_core.runtime.audio import find_audio


@dataclass(frozen=True)
class Pairing:
    # For each name in the first folder, its file in every folder.
    groups: dict[str, tuple[Path, ...]]
    unpaired: list[Path]


def pair_folders(folders: Sequence[Path]) -> Pairing:
    """Match files by their path below the folder, whatever the extension, or by DNS file id.

    Single files in place of folders belong together whatever their names.
    """
    if all(path.is_file() for path in folders):
        return Pairing({folders[0].name: tuple(folders)}, [])

    listings = [_listing(folder) for folder in folders]
    matches = [_match(listings[0], listing) for listing in listings]
    groups = {
        name.as_posix(): tuple(match[name] for match in matches)
        for name in listings[0]
        if all(name in match for match in matches)
    }
    if not groups:
        examples = ", ".join(str(next(iter(listing.values()))) for listing in listings)
        raise UserError(
            f"No recording is in every folder. Their first files are {examples}. Give the files "
            "the same names and subfolders (extensions may differ), or the same fileid_N."
        )
    paired = {path for group in groups.values() for path in group}
    unpaired = [path for listing in listings for path in listing.values() if path not in paired]
    return Pairing(groups, list(dict.fromkeys(unpaired)))


def _listing(folder: Path) -> dict[PurePath, Path]:
    if folder.is_file():
        return {PurePath(folder.name): folder}
    if not folder.exists():
        raise UserError(f"{folder} does not exist. Check the path.")
    if paths := find_audio(folder):
        return {path.relative_to(folder): path for path in paths}
    raise UserError(f"{folder} holds no audio files, such as .wav or .flac. Check the path.")


def _plain(name: PurePath) -> str:
    """File systems differ in letter case and in how they store accents."""
    return unicodedata.normalize("NFC", name.as_posix()).casefold()


def _file_id(name: PurePath) -> str | None:
    found = re.search(r"fileid_(\d+)", name.stem, re.IGNORECASE)
    return _plain(name.parent / found[1]) if found else None


# From the strictest to the loosest.
KEYS: tuple[Callable[[PurePath], str | None], ...] = (
    PurePath.as_posix,
    lambda name: _plain(name.with_suffix("")),
    _file_id,
)


def _match(first: dict[PurePath, Path], second: dict[PurePath, Path]) -> dict[PurePath, Path]:
    """The file of `second` for each name of `first`. A key that two files share matches neither."""
    matched: dict[PurePath, Path] = {}
    for key in KEYS:
        ours, theirs = (_by_unique_key(listing, key) for listing in (first, second))
        for shared in ours.keys() & theirs.keys():
            matched.setdefault(ours[shared], second[theirs[shared]])
    return matched


def _by_unique_key(
    listing: dict[PurePath, Path], key: Callable[[PurePath], str | None]
) -> dict[str, PurePath]:
    keys = {name: key(name) for name in listing}
    counts = Counter(keys.values())
    return {found: name for name, found in keys.items() if found and counts[found] == 1}
