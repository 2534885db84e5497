"""The least that Python can do for small files: hash, copy and name them, with no check or record.

`python bare.py adopt`, `put FOLDER` or `verify`, in a folder with assets/. It is a floor for the
store's layout, and so it copies straight to the final name, which a store could not safely do.
"""

import os
import sys

from blake3 import blake3


def read(path):
    descriptor = os.open(path, os.O_RDONLY)
    data = os.read(descriptor, os.fstat(descriptor).st_size)
    os.close(descriptor)
    return data


def write(path, data):
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o444)
    os.write(descriptor, data)
    os.close(descriptor)


def one_file(job, path):
    data = read(path)
    digest = blake3(data).hexdigest()
    vault, stored = (f"bare/{top}/{digest[:2]}/{digest[2:]}" for top in ("vault", "objects"))
    if job == "verify":
        assert read(vault) == data
        return
    write(vault, data)
    if job == "put":
        write(stored, data)
        os.link(stored, f"assets/{os.path.basename(path)}")
    else:
        os.link(path, stored)


def main(job, folder="assets"):
    paths = [f"{top}/{name}" for top, _, names in os.walk(folder) for name in names]
    for number in range(0 if job == "verify" else 256):
        os.makedirs(f"bare/vault/{number:02x}")
        os.makedirs(f"bare/objects/{number:02x}")
    cores = os.cpu_count()
    for core in range(cores):
        if not os.fork():
            for path in paths[core::cores]:
                one_file(job, path)
            os._exit(0)
    assert not any(os.wait()[1] for _ in range(cores))


if __name__ == "__main__":
    main(*sys.argv[1:])
