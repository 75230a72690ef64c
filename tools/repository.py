"""Where the book's repository is, if the build is told."""

import os
import re
from dataclasses import dataclass

from tools.errors import BookError

# The workflow publishes the downloadable notebooks here. Those in ``notebooks/`` install nothing.
COLAB_BRANCH = "colab-notebooks"
_GITHUB = "https://github.com/"
# Nothing that a shell or a page would read, and no password.
_ADDRESS = re.compile(r"https://[\w.-]+(:\d+)?(/[\w.~-]+){2,}", re.ASCII)


@dataclass(frozen=True)
class Repository:
    address: str
    commit: str = ""

    @property
    def pip_address(self) -> str:
        return f"git+{self.address}.git" + (f"@{self.commit}" if self.commit else "")

    @property
    def opens_in_colab(self) -> bool:
        return self.address.startswith(_GITHUB)

    def colab(self, notebook: str) -> str:
        name = self.address.removeprefix(_GITHUB)
        return f"https://colab.research.google.com/github/{name}/blob/{COLAB_BRANCH}/{notebook}"


def find_repository() -> Repository | None:
    """From ``NTK_BOOK_REPOSITORY``, or else from what GitHub Actions sets."""
    source, commit = "NTK_BOOK_REPOSITORY", ""
    if not (address := os.environ.get(source)):
        server, name = os.environ.get("GITHUB_SERVER_URL"), os.environ.get("GITHUB_REPOSITORY")
        if not (server and name):
            return None
        source, address = "GITHUB_SERVER_URL/GITHUB_REPOSITORY", f"{server}/{name}"
        commit = os.environ.get("GITHUB_SHA", "")
    address = address.rstrip("/").removesuffix(".git")
    if not _ADDRESS.fullmatch(address):
        raise BookError(
            f"{source} is not of the form https://HOST/OWNER/NAME; correct or unset it."
        )
    return Repository(address, commit)
