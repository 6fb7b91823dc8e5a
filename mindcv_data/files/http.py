"""One HTTP request with deadlines, and the retry rule for anything fetched."""

import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, TypeVar
from urllib.parse import quote

import requests
import urllib3

from .waits import Wait

Result = TypeVar("Result")

TIMEOUT_SECONDS = 30.0
# How long a fault is ridden out: in training, while a dataset is opened, and then if no server has answered.
OUTAGE_SECONDS = 600.0
OPENING_SECONDS = 8.0
WRONG_ADDRESS_SECONDS = 2.0
FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 10.0
_LONGEST_ASKED_PAUSE_SECONDS = 60.0
_SLOWEST_BYTES_PER_SECOND = 2000  # below this, a reply that trickles counts as stalled


class FetchError(Exception):
    """Why one attempt failed, in words that hold no URL and so no credential.

    `absent` means that the file may not exist. `forbidden` then tells a refusal from a plain "not found": object
    stores refuse a missing key to those who may not list. `unanswered` means that no server replied.
    """

    def __init__(
        self,
        reason: str,
        *,
        again: bool = True,
        absent: bool = False,
        forbidden: bool = False,
        unanswered: bool = False,
        pause: float = 0.0,
        status: int | None = None,
    ) -> None:
        super().__init__(reason)
        self.again = again
        self.absent = absent
        self.forbidden = forbidden
        self.unanswered = unanswered
        self.status = status  # HTTP's
        self.pause = pause


class Cancelled(Exception):
    """Whoever wanted the file has gone."""


class Reply(NamedTuple):
    """A server's answer. `resumed` says that it sent the range that was asked for, and not the whole file."""

    chunks: Iterator[bytes]
    resumed: bool
    headers: Mapping[str, str]


def join_url(base: str, name: str) -> str:
    """The URL of a file under `base`, whose query (a signature, say) is kept."""
    path, mark, query = base.partition("?")
    return f"{path.rstrip('/')}/{quote(name)}{mark}{query}"


@contextmanager
def request(url: str, offset: int = 0, method: str = "GET", size: int | None = None) -> Iterator[Reply]:
    """Ask for a file, or a part if the server allows it. Nothing of the body is read until `chunks` is."""
    span = f"bytes={offset}-{offset + size - 1 if size else ''}"
    headers = {"Accept-Encoding": "identity", **({"Range": span} if offset or size else {})}
    try:
        with requests.request(method, url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
            status = response.status_code
            if offset and status == 416:  # we hold all of it already
                yield Reply(iter(()), True, {})
            elif status in (200, 206):
                yield Reply(
                    paced(lambda: response.raw.read1(2**20, decode_content=False)), status == 206, response.headers
                )
            else:
                raise status_error(status, response.headers.get("Retry-After", ""))
    except requests.Timeout:
        raise silence(unanswered=True) from None
    except urllib3.exceptions.TimeoutError:
        raise silence(unanswered=False) from None
    except requests.ConnectionError as error:
        raise tls_error(error) or FetchError("the connection failed", unanswered=True) from None
    except urllib3.exceptions.HTTPError:
        raise FetchError("the connection was cut") from None
    except requests.RequestException as error:
        raise FetchError(type(error).__name__, again=False) from None


def status_error(status: int, retry_after: str) -> FetchError:
    return FetchError(
        f"HTTP {status}",
        again=status >= 500 or status in (408, 429),
        absent=status in (403, 404),
        forbidden=status == 403,
        pause=float(retry_after) if retry_after.isdecimal() else 0.0,
        status=status,
    )


def silence(unanswered: bool) -> FetchError:
    return FetchError(f"no answer for {TIMEOUT_SECONDS:g} s", unanswered=unanswered)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error and those that it wraps."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def tls_error(error: BaseException) -> FetchError | None:
    """A bad certificate stays bad, but a handshake that was dropped may work next time."""
    if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes(error)):
        return FetchError("the server's TLS certificate is not trusted, has expired or names another host", again=False)
    if any(isinstance(cause, ssl.SSLError) for cause in causes(error)):
        return FetchError("the TLS handshake failed", unanswered=True)
    return None


def paced(read: Callable[[], bytes]) -> Iterator[bytes]:
    """What `read` returns until it returns nothing. A trickle is a FetchError."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while chunk := read():
        now = time.monotonic()
        deadline += len(chunk) / _SLOWEST_BYTES_PER_SECOND
        if now > deadline:
            raise FetchError(f"slower than {_SLOWEST_BYTES_PER_SECOND} bytes a second")
        deadline = min(deadline, now + TIMEOUT_SECONDS)
        yield chunk
        deadline += time.monotonic() - now  # the caller's time is not the server's


def retrying(
    attempt: Callable[[], Result],
    cancel: threading.Event | None = None,
    wait: Wait | None = None,
    outage_seconds: float | None = None,
) -> Result:
    """Call `attempt` until it works, pausing twice as long each time, or as long as the server asks.

    Give `outage_seconds` once the address is known to be right. Each fault becomes the cause of `wait`.
    """
    started = time.monotonic()
    first_fault = None
    pause = FIRST_PAUSE_SECONDS
    while True:
        try:
            return attempt()
        except FetchError as error:
            now = time.monotonic()
            first_fault = first_fault or now
            if outage_seconds is not None:
                left = first_fault + outage_seconds - now
            else:
                left = (started + WRONG_ADDRESS_SECONDS if error.unanswered else first_fault + OPENING_SECONDS) - now
            if not error.again or left <= 0:
                raise
            if wait:
                wait.cause = f"{error}; trying again for up to {left:.0f} s more"
            seconds = min(max(pause, min(error.pause, _LONGEST_ASKED_PAUSE_SECONDS)), left)
        if (cancel or threading.Event()).wait(seconds):
            raise Cancelled
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
