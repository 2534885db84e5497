"""Write the histories that storage is measured on: python bench/histories.py FOLDER [NAME...]

Version N of a history is the one file in FOLDER/NAME/NNN/. Everything is seeded. The checkpoints
need torch, safetensors, huggingface_hub and scikit-learn, and the media needs ffmpeg; a benchmark
that reads the folder needs none of them.

The checkpoints are the published weights of timm/resnet18.a1_in1k, fine-tuned to tell apart
scikit-learn's 1,797 handwritten digits, scaled to 64 by 64 pixels. Between two saves there are five
steps of AdamW, with a rate of 1e-4, torch's other defaults and batches of 16. Each save is
`torch.save` of the weights alone, and the first is made after the first five steps.

- `fp32` trains every layer.
- `bf16` is the same run, rounded to bfloat16 when it is saved, as in mixed-precision training.
- `last-layers` trains the last convolution, its norm and the classifier: 25% of the weights.
- `last-block` trains the whole last residual block and the classifier: 45% of the weights.
- `renamed` is `bf16` under a new name each time. torch writes the name into the file, so the
  weights also move when the name grows by a digit.
"""

import argparse
import contextlib
import inspect
import itertools
import random
import shutil
import sqlite3
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

VERSIONS = 10
STEPS_BETWEEN_SAVES = 5
SOURCE_EDITS = 200
PARTLY_TRAINED = {
    "last-layers": ("layer4.1.conv2", "layer4.1.bn2", "fc"),
    "last-block": ("layer4.1", "fc"),
}
CITIES = ["Oslo", "Lima", "Accra", "Hanoi", "Quito", "Perth", "Porto", "Osaka", "Tunis", "Cork"]


def place(folder, history, number, name):
    path = folder / history / f"{number:03}" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def resnet18(weights, images, trained):
    """The network's forward pass. A frozen layer keeps its running statistics too."""
    from torch.nn import functional

    def layer(x, conv, norm, stride):
        kernel = weights[f"{conv}.weight"]
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = (weights[f"{norm}.{p}"] for p in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(x, *parts, training=norm.startswith(trained))

    x = functional.max_pool2d(layer(images, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage, block in itertools.product((1, 2, 3, 4), (0, 1)):
        name = f"layer{stage}.{block}"
        stride = 2 if stage > 1 and block == 0 else 1
        y = layer(x, f"{name}.conv1", f"{name}.bn1", stride).relu()
        y = layer(y, f"{name}.conv2", f"{name}.bn2", 1)
        if stride == 2:
            x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        x = (x + y).relu()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def fine_tune(trained):
    """Yield the weights at each save, training the layers whose names begin with `trained`."""
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from sklearn.datasets import load_digits
    from torch.nn import functional

    torch.manual_seed(0)
    published = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    weights = {name: tensor.clone() for name, tensor in published.items()}
    learned = [
        tensor.requires_grad_()
        for name, tensor in weights.items()
        if name.startswith(trained) and name.endswith((".weight", ".bias"))
    ]
    optimiser = torch.optim.AdamW(learned, lr=1e-4)
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32)[:, None] / 8 - 1
    images = functional.interpolate(images, size=64, mode="bilinear").expand(-1, 3, -1, -1)
    labels = torch.tensor(digits.target)
    for _ in range(VERSIONS):
        for _ in range(STEPS_BETWEEN_SAVES):
            batch = torch.randint(len(labels), (16,))
            optimiser.zero_grad()
            scores = resnet18(weights, images[batch], trained)
            functional.cross_entropy(scores, labels[batch]).backward()
            optimiser.step()
        yield {name: tensor.detach() for name, tensor in weights.items()}


def checkpoints(folder):
    import torch

    for number, weights in enumerate(fine_tune(trained=""), 1):
        torch.save(weights, place(folder, "fp32", number, "model.pt"))
        short = {name: w.bfloat16() if w.is_floating_point() else w for name, w in weights.items()}
        torch.save(short, place(folder, "bf16", number, "model.pt"))
        name = f"ckpt-{number * STEPS_BETWEEN_SAVES}.pt"
        torch.save(short, place(folder, "renamed", number, name))
    for history, trained in PARTLY_TRAINED.items():
        for number, weights in enumerate(fine_tune(trained), 1):
            torch.save(weights, place(folder, history, number, "model.pt"))


def order(rng, number):
    """One row of a table of orders."""
    return (
        number,
        str(datetime(2026, 1, 1) + timedelta(seconds=number * 30 + rng.randrange(30))),
        f"customer-{rng.randrange(50_000)}",
        rng.choice(CITIES),
        rng.choice(("paid", "sent", "returned", "open")),
        round(rng.lognormvariate(3, 1), 2),
        round(rng.random(), 6),
    )


def csv(folder):
    """A table of 30 MB. Each version adds 1% more rows and rewrites five anywhere."""
    rng = random.Random(1)

    def line(number):
        return ",".join(map(str, order(rng, number))) + "\n"

    rows = [line(number) for number in range(440_000)]
    for number in range(1, VERSIONS + 1):
        text = "id,time,customer,city,status,amount,score\n" + "".join(rows)
        place(folder, "csv", number, "orders.csv").write_text(text)
        for edited in rng.sample(range(len(rows)), 5):
            rows[edited] = line(edited)
        rows += [line(len(rows) + added) for added in range(len(rows) // 100)]


def sqlite(folder):
    """A database of 30 MB. Each version updates 200 rows anywhere."""
    rng = random.Random(2)
    rows = 420_000
    path = place(folder, "sqlite", 1, "orders.db")
    path.unlink(missing_ok=True)
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.execute(
            "create table orders"
            "(id integer primary key, time, customer, city, status, amount, score)"
        )
        orders = (order(rng, number) for number in range(rows))
        db.executemany("insert into orders values (?, ?, ?, ?, ?, ?, ?)", orders)
    for number in range(2, VERSIONS + 1):
        path = shutil.copy(path, place(folder, "sqlite", number, "orders.db"))
        with contextlib.closing(sqlite3.connect(path)) as db, db:
            for row in rng.sample(range(rows), 200):
                changes = (*order(rng, row)[4:], row)
                db.execute("update orders set status=?, amount=?, score=? where id=?", changes)


def source(folder):
    """The first 40 KB of Python's `argparse`. Each edit takes out up to three lines anywhere, and
    puts in their place one to three lines of `inspect`, which the file has not held before."""
    rng = random.Random(3)
    lines = inspect.getsource(argparse)[:40_000].splitlines(keepends=True)
    unused = (line for line in inspect.getsource(inspect).splitlines(keepends=True) if line.strip())
    for number in range(1, SOURCE_EDITS + 1):
        place(folder, "source", number, "app.py").write_text("".join(lines))
        at = rng.randrange(len(lines))
        lines[at : at + rng.randint(0, 3)] = itertools.islice(unused, rng.randint(1, 3))


def media(folder):
    """Ten unrelated takes of one clip: a noisy test picture, in H.264, of about 14 MB."""
    for number in range(1, VERSIONS + 1):
        noise = f"noise=alls=30:allf=t:all_seed={number}"
        picture = f"testsrc2=s=640x360:d=3,hue=h={number * 36},{noise}"
        command = ["ffmpeg", "-v", "error", "-y", "-f", "lavfi", "-i", picture]
        codec = ["-c:v", "libx264", "-preset", "superfast", "-b:v", "27M"]
        subprocess.run([*command, *codec, place(folder, "media", number, "clip.mp4")], check=True)


GENERATORS = {each.__name__: each for each in (checkpoints, csv, sqlite, source, media)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"of {', '.join(GENERATORS)}; default all"
    )
    given = parser.parse_args()
    if unknown := set(given.names) - set(GENERATORS):
        parser.error(f"no such history: {', '.join(sorted(unknown))}")
    for name in given.names or GENERATORS:
        GENERATORS[name](given.folder)


if __name__ == "__main__":
    main()
