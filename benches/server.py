"""Serves a folder on loopback from another process, as slowly as a distant server would."""

import asyncio
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aiohttp import web


@contextmanager
def serve(folder: Path, latency: float) -> Iterator[str]:
    """Gives the folder's URL."""
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        command = [sys.executable, __file__, str(folder), str(latency), str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                server.kill()


def main(folder: str, latency: str, descriptor: str) -> None:
    files = {f"/{file.name}": file.read_bytes() for file in Path(folder).iterdir()}

    async def answer(request: web.Request) -> web.Response:
        await asyncio.sleep(float(latency))
        file = files[request.path]
        start, stop, _ = request.http_range.indices(len(file))
        headers = {"Content-Range": f"bytes {start}-{stop - 1}/{len(file)}"}
        return web.Response(status=206, body=file[start:stop], headers=headers)

    application = web.Application()
    application.router.add_get("/{name}", answer)
    web.run_app(application, sock=socket.socket(fileno=int(descriptor)), print=None, access_log=None)


if __name__ == "__main__":
    main(*sys.argv[1:])
