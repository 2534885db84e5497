import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_the_wheel_holds_every_file_and_works_outside_the_checkout(tmp_path, project):
    source, site = tmp_path / "source", tmp_path / "site"
    for package in ("cas", "cli"):
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pyc*"))
    shipped = {str(p.relative_to(source)) for p in source.rglob("*") if p.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)

    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}

    assert {name.replace("ralph_cas_cli/", "cli/") for name in names} == shipped
    use = "import cas; cas.open('.').put(b'take', 'scene.png'); print(cas.__file__)"
    env = {**os.environ, "PYTHONPATH": str(site)}
    used = subprocess.check_output([sys.executable, "-c", use], cwd=project.root, env=env)
    assert used.decode().startswith(str(site))
    assert project.get("scene") == b"take"
