"""The files that cannot be used: listing them, and stopping when they are too many."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from se_core.data.corpora import Recording
from se_core.errors import UserError
from se_core.files import replacing

MOST_OF_ALL = 0.05
MOST_OF_ONE_KIND = 0.5  # beside a large corpus, all the rooms could go missing within the 5 %

log = logging.getLogger(__name__)


class Skipped:
    def __init__(self, path: Path | None, corpora: Sequence[Sequence[Recording]]) -> None:
        """The reasons are written to `path`, if there is one."""
        self.path = path
        self.files = Counter(recording.kind for corpus in corpora for recording in corpus)
        self.reasons: dict[str, list[str]] = defaultdict(list)

    def add(self, kind: str, reasons: Sequence[str], were_listed: bool = True) -> None:
        self.reasons[kind] += reasons
        if not were_listed:
            self.files[kind] += len(reasons)

    def check(self) -> None:
        everything = [reason for reasons in self.reasons.values() for reason in reasons]
        if self.path:
            with replacing(self.path) as temporary:
                text = "".join(f"{reason}\n" for reason in everything)
                temporary.write_text(text, encoding="utf-8", errors="backslashreplace")
        self._check_share("files", everything, self.files.total(), MOST_OF_ALL)
        for kind, reasons in self.reasons.items():
            self._check_share(f"{kind} files", reasons, self.files[kind], MOST_OF_ONE_KIND)

    def report(self) -> None:
        if count := sum(map(len, self.reasons.values())):
            log.warning("Skipped %d of %d files.%s", count, self.files.total(), self._where())

    def _check_share(self, what: str, reasons: Sequence[str], files: int, most: float) -> None:
        if len(reasons) > most * files:
            raise UserError(
                f"{len(reasons)} of {files} {what} cannot be used, which is more than "
                f"{most:.0%}.{self._where()} The first: {reasons[0]}"
            )

    def _where(self) -> str:
        return f" {self.path} has the reasons." if self.path else ""
