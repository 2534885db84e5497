"""A real MinIO on the loopback address, for tests and benchmarks."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass

BUCKET, KEY, SECRET = "bucket", "test-key", "test-secret-0123"


def binary():
    return os.environ.get("RALPH_CAS_MINIO") or shutil.which("minio")


def environment(port):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
    }


def client(port, prefix=None):
    from obstore.store import S3Store

    return S3Store(
        BUCKET,
        prefix=prefix,
        endpoint=f"http://127.0.0.1:{port}",
        access_key_id=KEY,
        secret_access_key=SECRET,
        client_options={"allow_http": True},
        retry_config={"max_retries": 0},
    )


@dataclass
class Server:
    port: int


@contextmanager
def running(folder):
    from obstore.exceptions import BaseError

    (folder / "data" / BUCKET).mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {
        "MINIO_ROOT_USER": KEY,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "HOME": str(folder),
        "PATH": os.environ["PATH"],
    }
    command = [binary(), "server", "--quiet", "--address", f"127.0.0.1:{port}", folder / "data"]
    with open(folder / "log", "wb") as log:
        process = subprocess.Popen(command, env=settings, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 90
        while True:
            try:
                client(port).put("ready", b"")
                break
            except (BaseError, FileNotFoundError):
                alive = process.poll() is None and time.monotonic() < deadline
                assert alive, (folder / "log").read_text()
                time.sleep(0.1)
        yield Server(port)
    finally:
        process.kill()
        process.wait()
