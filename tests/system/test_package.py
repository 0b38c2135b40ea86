"""The package as the README installs it."""

import shutil
import subprocess
import sys

from running import ROOT


def test_an_installed_package_works_from_inside_the_checkout(tmp_path):
    checkout, installed = tmp_path / "checkout", tmp_path / "installed"
    shutil.copytree(ROOT, checkout, ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "tests"))
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", installed, "."]
    subprocess.run(install, cwd=checkout, check=True)

    for layer in ("events", "models", "filters", "service"):
        files = {file.relative_to(checkout) for file in (checkout / layer).rglob("*.*")}
        assert {file for file in files if not (installed / "eventsieve" / file).exists()} == set()

    # -S leaves out the editable install, and the checkout comes first on the path as it does for a user.
    code = (
        f"import sys; sys.path += {[str(installed), *sys.path]}; import eventsieve as es; es.train; print(es.__file__)"
    )
    found = subprocess.check_output([sys.executable, "-S", "-c", code], cwd=checkout, text=True)
    assert found.startswith(str(installed))
