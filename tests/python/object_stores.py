"""MinIO and Azurite on loopback, filled by requests that are signed here, without zarrweave.

PYTEST_DONT_REWRITE, because tests import it before they load it as a plug-in.
"""

import base64
import hashlib
import hmac
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, urlencode
from urllib.request import ProxyHandler, Request, build_opener

import pytest

USER, SECRET, REGION = "tester", "s3cr3ts3cr3t", "eu-west-3"


def put(url, body, headers):
    request = Request(url, body, {"Content-Type": "application/octet-stream"} | headers, method="PUT")
    build_opener(ProxyHandler({})).open(request, timeout=30).close()


@contextmanager
def running(program, arguments, environment, prepare):
    """Starts `program` on a free port, and gives what `prepare` makes of its address once that works."""
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH, so this store is not tested")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, *(argument.format(port=port) for argument in arguments)]
    with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.DEVNULL) as server:
        try:
            deadline, store = time.monotonic() + 120, None
            while store is None:
                try:
                    store = prepare(f"127.0.0.1:{port}")
                except OSError:
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise
                    time.sleep(0.1)
            yield store
        finally:
            server.kill()


class ObjectStore:
    """Has the buckets `private` and `public`."""

    def upload(self, folder, bucket="private"):
        """Copy the files below `folder` to a prefix of their own, and give its location."""
        prefix = Path.cwd().name
        for file in Path(folder).rglob("*"):
            if file.is_file():
                self.put(quote(f"/{bucket}/{prefix}/{file.relative_to(folder)}"), file.read_bytes())
        return f"{self.scheme}://{bucket}/{prefix}"


class Minio(ObjectStore):
    scheme = "s3"

    def __init__(self, host):
        self.host = host
        self.address = {"endpoint": f"http://{host}"}
        self.credentials = {"access_key_id": USER, "secret_access_key": SECRET}
        self.wrong = self.credentials | {"secret_access_key": f"{SECRET}?"}
        self.environment = {"AWS_ENDPOINT_URL": f"http://{host}", "AWS_ACCESS_KEY_ID": USER}
        self.environment["AWS_SECRET_ACCESS_KEY"] = SECRET
        self.put("/private")
        self.put("/public")
        rule = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"]}
        rule["Resource"] = ["arn:aws:s3:::public", "arn:aws:s3:::public/*"]
        self.put("/public", json.dumps({"Version": "2012-10-17", "Statement": [rule]}).encode(), policy="")

    def presigned(self, method, path, **query):
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        scope, key = f"{now[:8]}/{REGION}/s3/aws4_request", f"AWS4{SECRET}".encode()
        query |= {"X-Amz-Algorithm": "AWS4-HMAC-SHA256", "X-Amz-Credential": f"{USER}/{scope}"}
        query |= {"X-Amz-Date": now, "X-Amz-Expires": "600", "X-Amz-SignedHeaders": "host"}
        query = urlencode(sorted(query.items()))
        request = f"{method}\n{path}\n{query}\nhost:{self.host}\n\nhost\nUNSIGNED-PAYLOAD"
        summary = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
        for part in [*scope.split("/"), summary]:
            key = hmac.digest(key, part.encode(), "sha256")
        return f"http://{self.host}{path}?{query}&X-Amz-Signature={key.hex()}"

    def put(self, path, body=b"", **query):
        put(self.presigned("PUT", path, **query), body, {})


class Azurite(ObjectStore):
    scheme = "az"
    key = base64.b64encode(SECRET.encode()).decode()

    def __init__(self, host):
        self.address = {"endpoint": f"http://{host}/{USER}", "account_name": USER}
        self.credentials = {"account_key": self.key}
        self.wrong = {"sas_token": f"sv=2020-12-06&sig={SECRET}"}
        self.environment = {
            "AZURE_STORAGE_ENDPOINT": self.address["endpoint"],
            "AZURE_STORAGE_ACCOUNT_NAME": USER,
        }
        self.environment["AZURE_STORAGE_ACCOUNT_KEY"] = self.key
        terms = {"sp": "rwlc", "ss": "b", "srt": "sco", "se": "2200-01-01T00:00:00Z", "sv": "2020-12-06"}
        summary = "{}\n{sp}\n{ss}\n{srt}\n\n{se}\n\n\n{sv}\n\n".format(USER, **terms)
        signature = base64.b64encode(hmac.digest(SECRET.encode(), summary.encode(), "sha256"))
        self.sas = urlencode(terms | {"sig": signature})
        for name, headers in ("private", {}), ("public", {"x-ms-blob-public-access": "container"}):
            put(f"{self.address['endpoint']}/{name}?restype=container&{self.sas}", b"", headers)

    def put(self, path, body):
        put(f"{self.address['endpoint']}{path}?{self.sas}", body, {"x-ms-blob-type": "BlockBlob"})


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    folder = tmp_path_factory.mktemp("minio")
    arguments = [
        "server",
        f"{folder}/data",
        "--certs-dir",
        f"{folder}/certs",
        "--quiet",
        "--address",
        "127.0.0.1:{port}",
    ]
    environment = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_SITE_REGION": REGION}
    environment |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    with running("minio", arguments, environment, Minio) as store:
        yield store


@pytest.fixture(scope="module")
def azurite():
    arguments = ["--blobHost", "127.0.0.1", "--blobPort", "{port}", "--inMemoryPersistence", "--silent"]
    arguments += ["--disableTelemetry", "--skipApiVersionCheck"]
    with running("azurite-blob", arguments, {"AZURITE_ACCOUNTS": f"{USER}:{Azurite.key}"}, Azurite) as store:
        yield store
