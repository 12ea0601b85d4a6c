"""The error that the command line shows as one line instead of a traceback."""

INTERRUPTED_STATUS = 75  # the exit status of a stage that saved its work and stopped when told to


class UserError(ValueError):
    """Something the user can fix. The message names what was found, what fits and the remedy."""


def check_version(what: str, found: int, known: int) -> None:
    """Refuse stored data that a later release wrote."""
    if found > known:
        raise UserError(
            f"{what} has format version {found}, and this se-core reads up to {known}. "
            "Upgrade se-core."
        )
