"""One HTTP request with deadlines, and the retry rule for anything fetched."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, TypeVar
from urllib.parse import quote

import requests
import urllib3

Result = TypeVar("Result")

TIMEOUT_SECONDS = 30.0
ATTEMPTS = 5
FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 60.0
_SLOWEST_BYTES_PER_SECOND = 2000  # below this, a reply that trickles counts as stalled


class FetchError(Exception):
    """Why one attempt failed, in words that hold no URL and so no credential."""

    def __init__(self, reason: str, *, again: bool = True, absent: bool = False, pause: float = 0.0) -> None:
        super().__init__(reason)
        self.again, self.absent, self.pause = again, absent, pause


class Cancelled(Exception):
    """Whoever wanted the file has gone."""


class Reply(NamedTuple):
    chunks: Iterator[bytes]
    resumed: bool
    headers: Mapping[str, str]


def join_url(base: str, name: str) -> str:
    """The URL of a file under `base`, whose query (a signature, say) is kept."""
    path, mark, query = base.partition("?")
    return f"{path.rstrip('/')}/{quote(name)}{mark}{query}"


@contextmanager
def request(url: str, offset: int = 0, method: str = "GET") -> Iterator[Reply]:
    """Ask for a file, from `offset` if the server allows it. Nothing of the body is read until `chunks` is."""
    headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={offset}-"} if offset else {})}
    try:
        with requests.request(method, url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
            status = response.status_code
            if offset and status == 416:  # we hold all of it already
                yield Reply(iter(()), True, {})
            elif status in (200, 206):
                yield Reply(_chunks(response), status == 206, response.headers)
            else:
                wait = response.headers.get("Retry-After", "")
                raise FetchError(
                    f"HTTP {status}",
                    again=status >= 500 or status in (408, 429),
                    absent=status in (403, 404),  # object stores answer 403 for a missing key
                    pause=float(wait) if wait.isdecimal() else 0.0,
                )
    except requests.exceptions.SSLError:
        raise FetchError("the TLS handshake or certificate check failed", again=False) from None
    except (requests.Timeout, urllib3.exceptions.TimeoutError):
        raise FetchError(f"no answer for {TIMEOUT_SECONDS:g} s") from None
    except requests.ConnectionError:
        raise FetchError("the connection failed") from None
    except urllib3.exceptions.HTTPError:
        raise FetchError("the connection was cut") from None
    except requests.RequestException as error:
        raise FetchError(type(error).__name__, again=False) from None


def _chunks(response: requests.Response) -> Iterator[bytes]:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while chunk := response.raw.read1(2**20, decode_content=False):
        now = time.monotonic()
        deadline += len(chunk) / _SLOWEST_BYTES_PER_SECOND
        if now > deadline:
            raise FetchError(f"slower than {_SLOWEST_BYTES_PER_SECOND} bytes a second")
        deadline = min(deadline, now + TIMEOUT_SECONDS)
        yield chunk
        deadline += time.monotonic() - now  # the caller's time is not the server's


def retrying(attempt: Callable[[], Result], cancel: threading.Event | None = None) -> Result:
    """Call `attempt` until it works, pausing twice as long each time, or as long as the server asks."""
    for turn in range(ATTEMPTS - 1):
        try:
            return attempt()
        except FetchError as error:
            if not error.again:
                raise
            pause = min(max(FIRST_PAUSE_SECONDS * 2**turn, error.pause), _LONGEST_PAUSE_SECONDS)
        if (cancel or threading.Event()).wait(pause):
            raise Cancelled
    return attempt()
