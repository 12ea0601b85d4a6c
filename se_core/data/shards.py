"""WebDataset shards, and the index that vouches for them.

A sample is KEY.wav (16-bit, 16 kHz) and KEY.json (its name, group and RMS).
"""

import hashlib
import io
import json
import logging
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import fsspec
import soundfile
from webdataset.tariterators import group_by_keys, tar_file_expander
from webdataset.writer import TarWriter

from se_core.config import DataConfig
from se_core.data.pieces import Piece
from se_core.errors import UserError, check_version
from se_core.files import replacing, write_json
from se_core.model_file import RATE

FORMAT_VERSION = 1
RETRY_PAUSES = (1, 2, 4, 8, 16, 32, 64)  # seconds; enough to ride out a server's restart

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
        self.files, self.root = fsspec.core.url_to_fs(self.location)

    def has(self, name: str) -> bool:
        return bool(self.files.exists(f"{self.root}/{name}"))

    def put(self, name: str, content: bytes) -> None:
        path = f"{self.root}/{name}"
        if "file" not in self.files.protocol:
            self.files.pipe_file(path, content)  # an object appears whole or not at all
            return
        with replacing(Path(path)) as temporary:
            temporary.write_bytes(content)

    def get(self, name: str) -> bytes:
        pauses = list(RETRY_PAUSES)
        while True:
            try:
                return bytes(self.files.cat_file(f"{self.root}/{name}"))
            except FileNotFoundError as error:
                raise UserError(f"{self.location}/{name} is missing. Run stage 1 again.") from error
            except Exception as error:  # each storage library has its own for a lost connection
                if not pauses or isinstance(error, PermissionError):
                    raise UserError(f"{self.location}/{name} cannot be read: {error}") from error
                log.warning("Reading %s failed (%s). Retrying in %d s.", name, error, pauses[0])
                time.sleep(pauses.pop(0))

    def write_shard(self, kind: str, split: str, number: int, pieces: Iterable[Piece]) -> Shard:
        stem = f"{kind}-{split}-{number:05d}"
        buffer, lengths = io.BytesIO(), []
        with TarWriter(buffer, mtime=0) as tar:  # a fixed time, so that equal audio is equal bytes
            for position, piece in enumerate(pieces):
                audio = io.BytesIO()
                soundfile.write(audio, piece.samples, RATE, format="WAV")
                about = {"name": piece.name, "group": piece.group, "rms": piece.rms}
                # Keys are generated, because WebDataset cuts a key at its first dot.
                key = f"{stem}-{position:05d}"
                tar.write({"__key__": key, "wav": audio.getvalue(), "json": about})
                lengths.append(len(piece.samples))
        content = buffer.getvalue()
        checksum = hashlib.sha256(content).hexdigest()
        # Named by content, so that experiments can share a store without overwriting each other.
        file = f"{stem}-{checksum[:8]}.tar"
        self.put(file, content)
        return Shard(file, kind, split, len(lengths), sum(lengths) / RATE, checksum)

    def read_shard(self, shard: Shard) -> list[Piece]:
        content = self.get(shard.file)
        if hashlib.sha256(content).hexdigest() != shard.sha256:
            raise UserError(
                f"The shard {self.location}/{shard.file} is cut off or changed: it does not "
                "match its checksum in the index. Delete it and run stage 1 again."
            )
        members = tar_file_expander([{"url": shard.file, "stream": io.BytesIO(content)}])
        pieces = []
        for sample in group_by_keys(members):
            samples, _ = soundfile.read(io.BytesIO(sample["wav"]), dtype="int16")
            pieces.append(Piece(**json.loads(sample["json"]), samples=samples))
        return pieces


def open_store(config: DataConfig, folder: Path) -> Store:
    return Store(config.shards or folder / "shards")
