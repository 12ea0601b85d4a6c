"""WebDataset shards, and the index that vouches for them.

A sample is KEY.wav (16-bit, 16 kHz) and KEY.json (its name, group and RMS).
"""

import hashlib
import io
import json
import logging
import tarfile
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import fsspec
import soundfile

from se_core.config import DataConfig
from se_core.data.pieces import Piece
from se_core.errors import UserError, check_version
from se_core.files import replacing, write_json
from se_core.model_file import RATE

FORMAT_VERSION = 1
RETRY_PAUSES = (1, 2, 4, 8, 16, 32, 64)  # seconds; enough to ride out a server's restart
REBUILD = "To make it again, delete the experiment's data/index.json and run stage 1."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shard:
    file: str
    kind: str
    split: str
    pieces: int
    seconds: float
    sha256: str


@dataclass(frozen=True)
class Index:
    shards: list[Shard]

    def select(self, kind: str, split: str) -> list[Shard]:
        return [shard for shard in self.shards if (shard.kind, shard.split) == (kind, split)]

    def write(self, path: Path) -> None:
        write_json(path, {"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def read(cls, path: Path) -> Self:
        stored = json.loads(path.read_bytes())
        check_version(str(path), stored["format_version"], FORMAT_VERSION)
        return cls([Shard(**shard) for shard in stored["shards"]])


class Store:
    """A folder of shards, local or at any fsspec URL."""

    def __init__(self, location: str | Path) -> None:
        self.location = str(location)
        try:
            self.files, self.root = fsspec.core.url_to_fs(self.location)
        except (ImportError, ValueError) as error:
            raise UserError(
                f"data.shards is {location}, which fsspec cannot open: {error}"
            ) from error

    def has(self, name: str) -> bool:
        return bool(self._retrying(self.files.exists, name))

    def get(self, name: str) -> bytes:
        return bytes(self._retrying(self.files.cat_file, name))

    def put(self, name: str, content: bytes) -> None:
        if "file" in self.files.protocol:
            with replacing(Path(self.root, name)) as temporary:
                temporary.write_bytes(content)
        else:
            self._retrying(self.files.pipe_file, name, content)  # it appears whole or not at all

    def _retrying(self, operation: Callable[..., Any], name: str, *arguments: bytes) -> Any:
        pauses = list(RETRY_PAUSES)
        while True:
            try:
                return operation(f"{self.root}/{name}", *arguments)
            except FileNotFoundError as error:
                raise UserError(f"{self.location}/{name} is missing. {REBUILD}") from error
            except Exception as error:  # each storage library has its own for a lost connection
                if not pauses or isinstance(error, PermissionError):
                    raise UserError(f"{self.location}/{name} cannot be reached: {error}") from error
                log.warning("%s cannot be reached (%s). Retrying in %d s.", name, error, pauses[0])
                time.sleep(pauses.pop(0))

    def write_shard(self, kind: str, split: str, number: int, pieces: Iterable[Piece]) -> Shard:
        stem = f"{kind}-{split}-{number:05d}"
        buffer, lengths = io.BytesIO(), []
        # WebDataset's own writer imports torch, which would cost each worker 450 MB.
        with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as tar:
            for position, piece in enumerate(pieces):
                audio = io.BytesIO()
                soundfile.write(audio, piece.samples, RATE, format="WAV")
                about = {"name": piece.name, "group": piece.group, "rms": piece.rms}
                # Keys are generated, because WebDataset cuts a key at its first dot.
                key = f"{stem}-{position:05d}"
                _add(tar, f"{key}.json", json.dumps(about).encode())
                _add(tar, f"{key}.wav", audio.getvalue())
                lengths.append(len(piece.samples))
        content = buffer.getvalue()
        checksum = hashlib.sha256(content).hexdigest()
        # Named by content, so that experiments can share a store without overwriting each other.
        file = f"{stem}-{checksum[:8]}.tar"
        self.put(file, content)
        return Shard(file, kind, split, len(lengths), sum(lengths) / RATE, checksum)

    def read_shard(self, shard: Shard) -> list[Piece]:
        from webdataset.tariterators import group_by_keys, tar_file_expander

        content = self.get(shard.file)
        if hashlib.sha256(content).hexdigest() != shard.sha256:
            raise UserError(
                f"The shard {self.location}/{shard.file} is cut off or changed: it does not "
                f"match its checksum in the index. Delete it. {REBUILD}"
            )
        members = tar_file_expander([{"url": shard.file, "stream": io.BytesIO(content)}])
        pieces = []
        for sample in group_by_keys(members):
            samples, _ = soundfile.read(io.BytesIO(sample["wav"]), dtype="int16")
            pieces.append(Piece(**json.loads(sample["json"]), samples=samples))
        return pieces


def _add(tar: tarfile.TarFile, name: str, content: bytes) -> None:
    """With WebDataset's owner and mode, and no time, so that equal audio is equal bytes."""
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.uname, member.gname = len(content), 0o444, "bigdata", "bigdata"
    tar.addfile(member, io.BytesIO(content))


def open_store(config: DataConfig, folder: Path) -> Store:
    return Store(config.shards or folder / "shards")
