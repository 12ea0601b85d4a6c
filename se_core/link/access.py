"""Who may connect, and keeping tokens and audio from everyone else."""

import ipaddress
import logging
import os
import re

from se_core.errors import UserError

# A token is never an option of a command, as every user of a machine can read those.
TOKEN_VARIABLE = "SE_TOKEN"
TOKEN_PATTERN = re.compile(r"[!-~]{16,512}")
TOKEN_REMEDY = f"Set {TOKEN_VARIABLE} at both ends to one secret, as from `openssl rand -hex 16`."


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def authorisation(token: str | None = None) -> str | None:
    """The Authorization header for `token`, or else for the environment's. None without either."""
    token = (os.environ.get(TOKEN_VARIABLE, "") if token is None else token).strip()
    if token and not TOKEN_PATTERN.fullmatch(token):
        raise UserError(
            f"The token has {len(token)} characters, and 16 to 512 of printable ASCII without "
            f"spaces are expected. {TOKEN_REMEDY}"
        )
    return f"Bearer {token}" if token else None


def check_exposure(host: str, has_tls: bool, behind_proxy: bool) -> None:
    """Refuse to listen where other machines could connect without a token, or in the clear."""
    if is_loopback(host) and not behind_proxy:
        return
    if not authorisation():
        raise UserError(f"Other machines could reach {host!r}, so it needs a token. {TOKEN_REMEDY}")
    if not has_tls and not behind_proxy:
        raise UserError(
            f"Other machines could reach {host!r}, so it needs TLS. Give --cert and --key, "
            "or --behind-tls-proxy if a proxy in front of it provides TLS."
        )


def discreet_logger() -> logging.Logger:
    """For websockets, whose debug messages and handshake errors quote headers and audio.

    It stands outside the tree of loggers, so no program's settings can turn those on. Only a crash
    of our own handler gets through.
    """
    logger = logging.Logger("websockets", logging.ERROR)
    logger.addFilter(lambda record: record.msg == "connection handler failed")
    return logger
