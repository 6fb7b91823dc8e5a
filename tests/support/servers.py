"""A loopback file server that misbehaves on request."""

import collections
import http.server
import socket
import threading
import time
from pathlib import Path
from urllib.parse import unquote


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class FileServer:
    """`faults[name]` lists what the next requests for a file meet; `always` applies to all the others."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.faults = collections.defaultdict(list)
        self.always = None
        self.ranges = True
        self.log = []  # (file name, offset, bytes) of each GET that was given a body
        self.stalled, self.release = threading.Event(), threading.Event()
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self._server.handle_error = lambda *_: None  # clients hang up on purpose
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def fetched(self, part=""):
        return [name for name, _, _ in self.log if part in name]

    def bytes_sent(self, part=""):
        return sum(size for name, _, size in self.log if part in name)

    def stop(self):
        self.release.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _reply(self, status, size=0, **headers):
        self.send_response(status)
        for key, value in {"Content_Length": size, **headers}.items():
            self.send_header(key.replace("_", "-"), str(value))
        self.end_headers()

    def do_HEAD(self):
        path = self.server.owner.folder / unquote(self.path.partition("?")[0]).lstrip("/")
        if not path.is_file():
            return self._reply(404)
        self._reply(200, path.stat().st_size, ETag=path.stat().st_mtime_ns)

    def do_GET(self):
        owner = self.server.owner
        path = owner.folder / unquote(self.path.partition("?")[0]).lstrip("/")
        fault = owner.faults[path.name].pop(0) if owner.faults[path.name] else owner.always
        if isinstance(fault, int):
            return self._reply(fault, Retry_After=0)
        if not path.is_file():
            return self._reply(404)
        body = b"<html>Sign in</html>" if fault == "html" else path.read_bytes()
        if fault == "flip":
            body = body[:-20] + bytes([body[-20] ^ 1]) + body[-19:]
        offset = int(self.headers.get("Range", "bytes=0-")[6:-1]) if owner.ranges and fault != "html" else 0
        if offset >= len(body):
            return self._reply(416)
        body = body[offset:]
        owner.log.append((path.name, offset, len(body)))
        self._reply(206 if offset else 200, len(body), Content_Type="text/html" if fault == "html" else "binary")
        self.wfile.write(body[: len(body) // 2])
        if fault == "stall":
            owner.stalled.set()
            owner.release.wait(60)
        while fault == "trickle" and not owner.release.wait(0.05):
            self.wfile.write(b"x")
        if fault == "slow":
            time.sleep(0.05)
        if fault not in ("cut", "stall", "trickle"):
            self.wfile.write(body[len(body) // 2 :])
