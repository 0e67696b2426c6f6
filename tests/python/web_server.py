"""A loopback web server that serves a folder, records what it is asked, and misbehaves on request.

PYTEST_DONT_REWRITE, because tests import it before they load it as a plug-in.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest
from building import references

os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"


@dataclass
class Exchange:
    """A request and its correct reply, which a script may change before it is sent."""

    path: str
    query: str
    asked: Message
    file: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    # After this many bytes of the body, the server hangs up or, with `stall`, goes silent.
    cut_at: int | None = None
    stall: bool = False

    @property
    def range(self):
        match = re.fullmatch(r"bytes=(\d*)-(\d*)", self.asked.get("Range", ""))
        if not match:
            return None
        if not match[1]:
            return range(max(len(self.file) - int(match[2]), 0), len(self.file))
        return range(int(match[1]), min(int(match[2] or 2**63) + 1, len(self.file)))

    def answer(self, status, body=b"", **headers):
        self.status, self.body = status, body
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}

    def send_whole(self):
        self.status, self.body = 200, self.file
        self.headers.pop("Content-Range", None)

    def send_range(self, start, stop, total=None):
        self.status, self.body = 206, self.file[start:stop]
        self.headers["Content-Range"] = (
            f"bytes {start}-{start + len(self.body) - 1}/{total or len(self.file)}"
        )

    def serve(self, file):
        if not file.is_file():
            return self.answer(404)
        self.file = file.read_bytes()
        self.headers["ETag"] = f'"{hashlib.sha1(self.file).hexdigest()}"'
        self.headers["Last-Modified"] = formatdate(file.stat().st_mtime, usegmt=True)
        if self.range is None:
            self.send_whole()
        elif self.range:
            self.send_range(self.range.start, self.range.stop)
        else:
            self.answer(416, Content_Range=f"bytes */{len(self.file)}")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, query = self.path.partition("?")
        exchange = Exchange(unquote(path), query, self.headers)
        exchange.serve(self.server.folder / exchange.path.lstrip("/"))
        self.server.log.append(exchange)
        self.server.script(exchange)
        headers = {"Content-Length": len(exchange.body), "Date": formatdate(usegmt=True)} | exchange.headers
        if exchange.status:
            self.send_response_only(exchange.status)
            for name, value in headers.items():
                if value is not None:
                    self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(exchange.body[: exchange.cut_at])
        if exchange.stall:
            self.server.closing.wait()
        is_delimited = exchange.status and exchange.cut_at is None and headers["Content-Length"] is not None
        self.close_connection = not is_delimited

    do_PUT = do_POST = do_GET

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class Web(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.log, self.closing = folder, [], threading.Event()
        self.script = lambda exchange: None
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def during(self, action):
        """The exchanges that `action` causes."""
        start = len(self.log)
        action()
        return self.log[start:]

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


@pytest.fixture
def web(tmp_path):
    """Serves the test's own folder."""
    with Web(tmp_path) as server:
        yield server


@pytest.fixture
def other_web(tmp_path):
    with Web(tmp_path) as server:
        yield server


def publish(values, *arguments, folder=".", location="data.bin", **keywords):
    """Write `values` as the array `v` in `folder`: data.bin, and refs.json, which calls it `location`."""
    dims = [f"d{axis}" for axis in range(values.ndim)]
    refs = references(values, *arguments, name="v", dims=dims, **keywords)
    chunks = [value for value in refs.values() if isinstance(value, list)]
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(chunks[0][0]).rename(Path(folder, "data.bin"))
    for chunk in chunks:
        chunk[0] = location
    refs[".zgroup"] = {"zarr_format": 2}
    Path(folder, "refs.json").write_text(json.dumps(refs))
    return refs


def run_python(code, *arguments):
    """What `code` prints in a new process, which must end normally and write nothing to stderr."""
    imports = "import os, resource, sys, threading, time\nimport numpy as np\nimport zarrweave as zw\n"
    command = [sys.executable, "-W", "ignore", "-c", imports + code, *map(str, arguments)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout.strip()
