"""The project's one reader. Content picks the decoder, since extensions are often wrong."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from se_core.errors import UserError
from se_core.runtime.audio import wav
from se_core.runtime.audio.source import Source, cut_off, damaged, read_block
from se_core.runtime.engine import Samples
from se_core.runtime.limits import BLOCK_SAMPLES, check_layout

AUDIO_SUFFIXES = {
    *(".wav", ".wave", ".bwf", ".rf64", ".w64", ".aif", ".aiff", ".aifc", ".au", ".caf", ".sph"),
    *(".flac", ".wv", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".m4b", ".aac", ".mka", ".wma"),
    *(".amr", ".3gp", ".ac3", ".weba"),
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".mpg", ".mts", ".ogv"),
    *(".mpeg", ".m2ts"),  # not .ts, which is more often TypeScript
}
SOUNDFILE_MAGIC = (b"fLaC", b"FORM", b"RIFX", b"riff", b"caff", b".snd", b"NIST")
LFS_MAGIC = b"version https://git-lfs"
UNKNOWN_FRAMES = 2**63 - 1
MAX_OGG_PAGE = 65_307
OGG_SERIAL = slice(14, 18)
# How libsndfile's log shows a cut-off AIFF, AU or Wave64 file.
SIZE_COMPLAINT = re.compile(r"(?:SSND|Data Size|riff) *: (\d+) \(should be (\d+)\)")
PIPED_AIFF_SIZE = 0x7F000000  # from here up, a stated size is made up


def find_audio(folder: Path) -> list[Path]:
    """Every audio or video file below `folder`, sorted. Hidden files and folders are left out."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Check the path.")
    return sorted(_walk(folder, ancestors=frozenset()))


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    """Follows links, as corpora are often put together from them, but not round a loop."""
    real = folder.resolve()
    if real in ancestors:
        return
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if not entry.name.startswith(".")]
    for entry in entries:
        path = folder / entry.name
        if entry.is_dir():
            yield from _walk(path, ancestors | {real})
        elif path.suffix.lower() in AUDIO_SUFFIXES:
            yield path


def read_audio(path: Path) -> tuple[Samples, int]:
    """A whole file as (samples, channels), and its rate."""
    with open_audio(path) as source:
        return np.concatenate(list(source.blocks)), source.rate


@contextmanager
def open_audio(path: Path) -> Iterator[Source]:
    """Open a file to read it in blocks. Damage that lies further in raises when it is reached."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise UserError(f"{path} cannot be opened: {error.strerror}. Check the path.") from error
    with file, open_stream(file, str(path)) as source:
        yield source


@contextmanager
def open_stream(stream: io.BufferedReader, name: str) -> Iterator[Source]:
    """The same for an open file or a pipe. A pipe must carry WAV."""
    with ExitStack() as stack:
        source = _open_any(stream, name, stack)
        yield replace(source, blocks=_refuse_empty(source), share_read=lambda: _share_read(stream))


def _share_read(stream: io.BufferedReader) -> float:
    size = os.fstat(stream.fileno()).st_size
    return stream.raw.tell() / size if size and stream.seekable() else 0


def _open_any(stream: io.BufferedReader, name: str, stack: ExitStack) -> Source:
    start = stream.peek(len(LFS_MAGIC))
    if not start:
        raise UserError(f"{name} is empty (0 bytes). Copy or record it again.")
    if start.startswith(LFS_MAGIC):
        raise UserError(f"{name} is a Git LFS pointer, not audio. Fetch it with `git lfs pull`.")
    if not stream.seekable():
        return wav.stream_source(stream, wav.read_header(stream, name), name)

    if start.startswith(wav.MAGIC) and start[8:12] == b"WAVE":
        header = wav.read_header(stream, name)
        found = os.fstat(stream.fileno()).st_size - stream.tell()
        if found - (header.data_bytes or 0) > wav.UNKNOWN_SIZE:  # the stated size wrapped round
            header = replace(header, data_bytes=None)
        if header.data_bytes is None and header.encoding:
            return wav.stream_source(stream, header, name)
        _check_size(name, found, stated=header.data_bytes or 0)
        suits_soundfile = header.data_bytes is not None
    elif start.startswith(b"OggS"):
        suits_soundfile = _is_one_ogg_stream(stream, start, name)
    else:
        suits_soundfile = start.startswith(SOUNDFILE_MAGIC)

    if suits_soundfile and (source := _open_soundfile(stream, name, stack)):
        return source
    from se_core.runtime.audio.media_reading import open_media  # PyAV is slow to import

    return stack.enter_context(open_media(stream, name))


def _check_size(name: str, found: int, stated: int) -> None:
    if found < stated:
        raise damaged(name, f"it holds {found} bytes of audio and its header states {stated}")


def _is_one_ogg_stream(stream: io.BufferedReader, first_page: bytes, name: str) -> bool:
    """libsndfile stops without a word at a cut-off page, and where a second stream begins."""
    stream.seek(max(stream.seek(0, os.SEEK_END) - MAX_OGG_PAGE, 0))
    tail = stream.read()
    last_page = tail[tail.rfind(b"OggS") :]
    # Byte 26 counts the segment sizes that follow it.
    body_start = 27 + sum(last_page[26:27])
    if len(last_page) < body_start + sum(last_page[27:body_start]):
        raise damaged(name, "its last page is incomplete")
    return last_page[OGG_SERIAL] == first_page[OGG_SERIAL]


def _open_soundfile(stream: io.BufferedReader, name: str, stack: ExitStack) -> Source | None:
    """None for what libsndfile cannot read, or not to its end."""
    position = stream.raw.tell()
    stream.raw.seek(0, os.SEEK_SET)
    try:
        # It gets a descriptor of its own, as it closes the one that it fails on.
        file = stack.enter_context(soundfile.SoundFile(os.dup(stream.fileno())))
    except soundfile.LibsndfileError:
        file = None
    if file is None or file.frames == UNKNOWN_FRAMES or file.subtype.startswith("MPEG"):
        stream.raw.seek(position, os.SEEK_SET)
        return None

    check_layout(name, file.samplerate, file.channels)
    if (sizes := SIZE_COMPLAINT.search(file.extra_info)) and int(sizes[1]) < PIPED_AIFF_SIZE:
        _check_size(name, found=int(sizes[2]), stated=int(sizes[1]))
    blocks = _soundfile_blocks(file, name)
    return Source(
        name, file.samplerate, file.channels, file.frames, file.format, file.subtype, blocks
    )


def _soundfile_blocks(file: soundfile.SoundFile, name: str) -> Iterator[Samples]:
    done = 0
    try:
        while len(block := read_block(file, BLOCK_SAMPLES // file.channels)):
            done += len(block)
            yield block
    except soundfile.LibsndfileError as error:
        raise damaged(name, "part of it cannot be decoded") from error
    if done < file.frames:
        raise cut_off(name, done / file.samplerate, file.frames / file.samplerate)


def _refuse_empty(source: Source) -> Iterator[Samples]:
    frames = 0
    for block in source.blocks:
        frames += len(block)
        yield block
    if frames == 0:
        raise UserError(f"{source.name} is empty: a header and no samples. Record it again.")
