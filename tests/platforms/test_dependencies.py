"""What pyproject.toml declares is complete, and installs without a compiler."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from tests.support.programs import ONLINE

ROOT = Path(__file__).parents[2]
# Hermes runs this code in its own environment.
HERMES_PLUGIN = ROOT / "src/searchpool/hosts/hermes/plugin"


def imported_packages(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def plain_name(requirement):
    return re.sub(r"[._]", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    requirements = project["dependencies"] + project["optional-dependencies"]["redis"]
    declared, providers = set(map(plain_name, requirements)), packages_distributions()
    files = [file for file in ROOT.glob("src/**/*.py") if HERMES_PLUGIN not in file.parents]
    imported = {package for file in files for package in imported_packages(file)}
    libraries = imported - sys.stdlib_module_names - {"searchpool"}
    assert "aiohttp" in libraries
    assert {
        package
        for package in libraries
        if declared.isdisjoint(map(plain_name, providers.get(package, [package])))
    } == set()


def resolved(platform, *flags):
    """The versions that an install would choose there, for this version of Python."""
    uv = sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--no-header", "--no-annotate"
    target = "--python", sys.executable, "--python-platform", platform
    done = subprocess.run(
        [*uv, *target, *flags, "--extra=redis", ROOT / "pyproject.toml"],
        env=ONLINE | {"MACOSX_DEPLOYMENT_TARGET": "13.0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


@pytest.mark.installs
@pytest.mark.parametrize(
    "platform", ["aarch64-apple-darwin", "x86_64-apple-darwin", "x86_64-pc-windows-msvc"]
)
def test_an_install_needs_only_wheels(platform):
    """An older wheel is not enough, since installers would rather compile the newest release."""
    assert resolved(platform) == resolved(platform, "--only-binary=:all:")
