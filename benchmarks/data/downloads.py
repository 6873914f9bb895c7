"""Public files, each at a pinned address and with a checksum."""

import hashlib
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pooch

from benchmarks.parts import ROOT

DOWNLOADS = ROOT / "build/downloads"
pooch.get_logger().setLevel("WARNING")  # else it advises pinning each archive's own bytes


class Unavailable(Exception):
    """A file could not be had, or is not the one that the figures were measured on."""


@dataclass(frozen=True)
class Download:
    """A file, or with `members` a GitHub archive, of which that pattern picks the files needed.

    GitHub may compress a commit anew, so an archive's checksum is that of those files' names and
    contents. An address `pypi:REQUIREMENT` is a wheel, which pip fetches and does not install.
    """

    name: str
    address: str
    sha256: str
    megabytes: int
    members: str = ""

    @property
    def file(self) -> Path:
        return DOWNLOADS / self.name

    def fetch(self) -> Path:
        try:
            pooch.retrieve(
                self.address,
                known_hash=None if self.members else self.sha256,
                fname=self.name,
                path=DOWNLOADS,
                downloader=_pip if self.address.startswith("pypi:") else None,
                progressbar=True,
            )
        except ValueError as error:  # pooch's answer to a wrong checksum
            raise self._unavailable("has the wrong checksum") from error
        except (OSError, subprocess.CalledProcessError) as error:
            raise self._unavailable(f"could not be downloaded ({type(error).__name__})") from error
        if self.members and self.checksum_of_members() != self.sha256:
            self.file.unlink()
            raise self._unavailable("has the wrong checksum")
        return self.file

    def _unavailable(self, why: str) -> Unavailable:
        where = self.address.replace("pypi:", "pip download --no-deps ")
        return Unavailable(
            f"{self.name} {why}. Run again, or get it yourself:\n  {where}\nand save it as\n"
            f"  {self.file}"
        )

    def contents(self) -> Iterator[tuple[str, bytes]]:
        """The name and bytes of each member needed. The name is what the pattern's group holds."""
        with zipfile.ZipFile(self.file) as archive:
            for member in sorted(archive.namelist()):
                if found := re.fullmatch(f"[^/]+/{self.members}", member):
                    yield found[1], archive.read(member)

    def checksum_of_members(self) -> str | None:
        checksum = hashlib.sha256()
        try:
            for name, content in self.contents():
                checksum.update(name.encode() + hashlib.sha256(content).digest())
        except zipfile.BadZipFile:
            return None
        return checksum.hexdigest()


def _pip(address: str, file: str, _) -> None:
    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:"]
        subprocess.run([*pip, "--dest", folder, address.removeprefix("pypi:")], check=True)
        shutil.move(next(Path(folder).iterdir()), file)


def github_archive(repository: str, commit: str, members: str, *, sha256: str, megabytes: int):
    name = f"{repository.split('/')[1]}-{commit}.zip"
    address = f"https://github.com/{repository}/archive/{commit}.zip"
    return Download(name, address, sha256, megabytes, members)


def github_file(repository: str, commit: str, path: str, *, sha256: str, megabytes: int):
    address = f"https://raw.githubusercontent.com/{repository}/{commit}/{path}"
    return Download(Path(path).name, address, sha256, megabytes)
