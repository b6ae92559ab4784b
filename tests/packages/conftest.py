"""These tests use what `make all deb wheel` has built, as a user would, away from the checkout."""

import pytest

from shared_folder import shared
from users import BUILD, run

__all__ = ["shared"]


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """A fresh installation, which has since been moved."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first", "--strip")
    return (folder / "first").rename(folder / "moved")
