"""A loopback file server that misbehaves on request."""

import collections
import contextlib
import functools
import gzip
import http.server
import socket
import ssl
import subprocess
import threading
import time
from pathlib import Path
from urllib.parse import unquote


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def make_certificate(folder, *names):
    """A self-signed certificate for 127.0.0.1 and these names. The file also holds its key."""
    path, names = Path(folder) / "certificate.pem", ",".join(["IP:127.0.0.1", *(f"DNS:{name}" for name in names)])
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -keyout -"
    made = subprocess.run([*command.split(), "-addext", f"subjectAltName={names}"], capture_output=True, check=True)
    path.write_bytes(made.stdout)
    return path


class FileServer:
    """`faults[name]` lists what the next requests for a file meet; `always` applies to all the others.

    It also passes for an S3 server whose buckets are the folder's subfolders.
    """

    def __init__(self, folder, certificate=None):
        self.tls, self.dropped_handshakes = None, 0  # how many of the next ones are dropped
        if certificate:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(certificate)
        self.missing = 404  # the status for a file that is not there
        self.virtual_hosted = False  # whether the bucket must be in the host name, as on OBS
        self.requests = []  # the file name of each GET
        self.folder = Path(folder)
        self.faults = collections.defaultdict(list)
        self.always = None
        self.ranges = True
        self.refuses_head = False  # as for a URL that was signed for GET
        self.log = []  # (file name, offset, bytes) of each GET that was given a body
        self.stalled, self.release = threading.Event(), threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self._server.handle_error = lambda *_: None  # clients hang up on purpose
        self.port = self._server.server_port
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def fetched(self, part=""):
        return [name for name, _, _ in self.log if part in name]

    def bytes_sent(self, part=""):
        return sum(size for name, _, size in self.log if part in name)

    def stop(self):
        self.release.set()
        self._server.shutdown()
        self._server.server_close()


@contextlib.contextmanager
def served_with_listings(folder):
    """Python's own server, which lists folders and serves no ranges."""
    handler = type("Quiet", (http.server.SimpleHTTPRequestHandler,), {"log_message": lambda *_: None})
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(handler, directory=folder)) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 64

    def finish_request(self, request, address):
        if self.owner.dropped_handshakes > 0:
            self.owner.dropped_handshakes -= 1
            request.recv(2**16)
        elif self.owner.tls:
            with self.owner.tls.wrap_socket(request, server_side=True) as secure:
                super().finish_request(secure, address)
        else:
            super().finish_request(request, address)


class _Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _reply(self, status, size=0, **headers):
        self.send_response(status)
        for key, value in {"Content_Length": size, **headers}.items():
            self.send_header(key.replace("_", "-"), str(value))
        self.end_headers()

    def _path(self):
        """None for a request in the wrong style."""
        owner, name = self.server.owner, unquote(self.path.partition("?")[0]).lstrip("/")
        bucket = owner.folder / self.headers["Host"].partition(".")[0]
        if owner.virtual_hosted:
            return bucket / name if bucket.is_dir() else None
        return owner.folder / name

    def do_HEAD(self):
        if self.server.owner.refuses_head:
            return self._reply(403)
        path = self._path()
        if not (path and path.is_file()):
            return self._reply(self.server.owner.missing if path else 403)
        self._reply(200, path.stat().st_size, ETag=path.stat().st_mtime_ns)

    def do_GET(self):
        owner = self.server.owner
        path = self._path()
        if path is None:
            body = b"<Error><Code>VirtualHostDomainRequired</Code><Message>No path style.</Message></Error>"
            self._reply(403, len(body))
            return self.wfile.write(body)
        owner.requests.append(path.name)
        fault = owner.faults[path.name].pop(0) if owner.faults[path.name] else owner.always
        if isinstance(fault, int):
            return self._reply(fault, Retry_After=0)
        if fault == "silent":
            return owner.release.wait(60)
        if not path.is_file():
            return self._reply(owner.missing)
        body = b"<html>Sign in</html>" if fault == "html" else path.read_bytes()
        if fault == "gzip":
            body = gzip.compress(body)
        if fault == "flip":
            body = body[:-20] + bytes([body[-20] ^ 1]) + body[-19:]
        ranged = owner.ranges and fault != "html" and "Range" in self.headers
        first, last = self.headers["Range"][6:].split("-") if ranged else ("0", "")
        offset = int(first)
        size = len(body)
        if offset >= size:
            return self._reply(416)
        body = body[offset : int(last) + 1 if last else None]
        owner.log.append((path.name, offset, len(body)))
        encoded = fault == "gzip" or (fault == "gzip-label" and path.suffix == ".gz")
        headers = {"Content_Type": "text/html" if fault == "html" else "binary", "ETag": path.stat().st_mtime_ns}
        if ranged:
            headers["Content_Range"] = f"bytes {offset}-{offset + len(body) - 1}/{size}"
        self._reply(206 if ranged else 200, len(body), **headers, **({"Content_Encoding": "gzip"} if encoded else {}))
        self.wfile.write(body[: len(body) // 2])
        if fault == "stall":
            owner.stalled.set()
            owner.release.wait(60)
        if callable(fault):  # something to do in mid-download
            fault()
        while fault == "trickle" and not owner.release.wait(0.05):
            self.wfile.write(b"x")
        if fault == "slow":
            time.sleep(0.05)
        if fault not in ("cut", "stall", "trickle"):
            self.wfile.write(body[len(body) // 2 :])
