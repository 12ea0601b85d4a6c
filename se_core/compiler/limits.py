"""How large a graph may be. Past these limits a build would take minutes, or all of the memory.

Each is checked as the count grows, and before the arrays that it stands for are made.
"""

from dataclasses import dataclass

from se_core.compiler.errors import Unsupported


@dataclass(frozen=True)
class Limit:
    most: int
    what: str

    def check(self, count: int) -> None:
        if count > self.most:
            raise Unsupported([f"graphs with more than {self.most:,} {self.what}"])


FORMULAS = Limit(10_000, "formulas")
READS = Limit(60_000_000, "values read in a hop")  # a multiply-add reads two
ELEMENTS = Limit(60_000_000, "elements in a tensor")
HISTORY = Limit(60_000_000, "floats of history")
LINES = Limit(20_000, "lines of C in one function")
