"""The built package works outside the checkout, with only the dependencies that it declares."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.services import processes

ROOT = Path(__file__).parents[2]


@pytest.mark.timeout(600)
def test_the_wheel_and_a_git_url_install_a_typed_package_that_runs_the_demo(tmp_path):
    def run(*command):
        return processes.run(command, cwd=tmp_path, env={"PYTHONPATH": ""}, timeout=400).stdout

    # The files as they are now, whether or not they are committed, or in a repository at all.
    source = tmp_path / "source"
    shutil.copytree(ROOT / "guardian", source / "guardian", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(ROOT / name, source)
    git = "git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "-m", "Everything")

    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    pip = sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python", "--disable-pip-version-check"
    run(*pip, "wheel", "--no-deps", "--wheel-dir", "dist", source)
    (wheel,) = (tmp_path / "dist").glob("*.whl")

    for origin in wheel, f"git+{source.as_uri()}":
        # The second replaces the first, and finds the dependencies there.
        options = () if origin is wheel else ("--force-reinstall", "--no-deps")
        run(*pip, "install", "--no-compile", *options, origin)
        (package,) = tmp_path.glob("venv/lib/*/site-packages/guardian")
        assert (package / "py.typed").exists()
        assets = {file.name for file in (source / "guardian/page/assets").iterdir()}
        assert "index.html" in assets
        assert {file.name for file in (package / "page/assets").iterdir()} == assets
        assert "offered" in run(tmp_path / "venv/bin/guardian", "demo", "--seconds", "1")
