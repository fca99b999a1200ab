"""Lists and downloads files of a Hugging Face repository."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from huggingface_hub import HfApi, hf_hub_download, hf_hub_url
from huggingface_hub.file_download import http_get
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers

from ..digests import bytes_digest, file_sha256
from ..errors import WeightsError
from ..files import flush, writing_to
from ..progress import Progress, no_progress


class HubError(WeightsError):
    """The hub could not be reached, refused, or broke off."""


@dataclass(frozen=True)
class RemoteFile:
    repository: str
    path: PurePosixPath
    size: int
    version: str
    sha256: str | None


def list_files(repository: str) -> dict[PurePosixPath, RemoteFile]:
    with _reaching(repository):
        entries = list(HfApi().list_repo_tree(repository, recursive=True))
    files = {}
    for entry in entries:
        if isinstance(entry, RepoFile):
            path, sha256 = PurePosixPath(entry.path), entry.lfs.sha256 if entry.lfs else None
            files[path] = RemoteFile(repository, path, entry.size, entry.blob_id, sha256)
    return files


def cached_file(repository: str, name: str) -> Path:
    """A small file, through the hub's own cache."""
    with _reaching(repository):
        return Path(hf_hub_download(repository, name))


def download(file: RemoteFile, folder: Path, progress: Progress = no_progress) -> Path:
    """Fetch `file` to a hidden place in `folder`, going on from where an earlier attempt ended.

    `hf_hub_download` cannot serve: its recent versions throw a partial file away, and its older
    ones can neither report progress nor be interrupted.
    """
    tag = bytes_digest(f"{file.path} {file.version}".encode())[:12]
    target = folder / ".download" / f"{tag}-{file.path.name}"
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        _append(file, target, progress)
    except HubError:
        if target.stat().st_size <= file.size:
            raise
        target.unlink()  # the server could not resume, and sent the whole file after our part
        _append(file, target, progress)
    if target.stat().st_size != file.size or (file.sha256 and file_sha256(target) != file.sha256):
        discard(target)
        raise HubError(f"{file.path} arrived damaged from {file.repository}. Try again.")
    return target


def discard(path: Path) -> None:
    """Delete a download and, unless it holds others, its hidden folder."""
    with suppress(OSError):
        path.unlink(missing_ok=True)
        path.parent.rmdir()


def _append(file: RemoteFile, target: Path, progress: Progress) -> None:
    with writing_to(target.parent):
        with _ReportingFile(target, file.size, progress) as sink, _reaching(file.repository, sink):
            if sink.tell() < file.size:
                http_get(
                    hf_hub_url(file.repository, str(file.path)),
                    sink,
                    resume_size=sink.tell(),
                    headers=build_hf_headers(),
                    expected_size=file.size,
                    displayed_filename=file.path.name,
                )
        flush(target)


class _ReportingFile(io.BufferedWriter):
    def __init__(self, path: Path, total: int, progress: Progress) -> None:
        super().__init__(io.FileIO(path, "a"))
        self.total, self.progress = total, progress
        self.failure: Exception | None = None

    def write(self, chunk: Any) -> int:
        try:
            count = super().write(chunk)
            self.progress(self.tell(), self.total)
        except Exception as error:
            self.failure = error
            raise
        return count


@contextmanager
def _reaching(repository: str, sink: _ReportingFile | None = None) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the HTTP library, and so its errors, differ between hub versions
        if sink and sink.failure:  # a full disk or an interrupt is not the network's fault
            raise sink.failure from None
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise HubError(f"Could not download from {repository}: {cause}") from error
