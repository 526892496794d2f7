"""Directory locks, and atomic writes that never replace a file that bvmbench did not write."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from ..core.errors import InputError
from ..core.typing import Row, StrPath
from .manifest import MANIFEST_FILE, PARSE_ERRORS, compute_digest, get_manifest, serialize_manifest

_TEMPORARY_PREFIX = ".bvmbench-temporary-"
_LOCK_FILE = ".bvmbench-lock"


def create_conflict_error(out: StrPath, detail: str = "") -> InputError:
    """Return the error for an output directory with other results. `detail` says which."""
    problem = f"the directory holds other results{detail}; choose another, or use overwrite"
    return InputError("out", str(out), problem)


@contextmanager
def translate_write_errors(out: StrPath) -> Iterator[None]:
    """Convert an OSError into an InputError for the option `out`."""
    try:
        yield
    except OSError as error:
        reason = "the path is a file" if isinstance(error, FileExistsError) else error.strerror
        raise InputError("out", str(out), f"cannot write here: {reason}") from None


def remove_temporary_directories(directory: Path) -> None:
    """Delete the incomplete writes that a killed process left in `directory`."""
    for temporary_directory in directory.glob(f"{_TEMPORARY_PREFIX}*"):
        shutil.rmtree(temporary_directory, ignore_errors=True)


@contextmanager
def lock_directory(out: StrPath) -> Iterator[None]:
    """Create and lock `out`. The operating system releases the lock if the process is killed."""
    from filelock import FileLock, Timeout

    lock = FileLock(Path(out, _LOCK_FILE), timeout=0)
    with translate_write_errors(out):
        Path(out).mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise InputError("out", str(out), "another run is using this directory") from None
        remove_temporary_directories(Path(out))
    try:
        yield
    finally:
        lock.release()


def reject_other_command(out: StrPath, document_name: str, other_document_name: str) -> None:
    """Raise InputError if `out` has only `other_document_name`: it may not hold both."""
    if Path(out, other_document_name).exists() and not Path(out, document_name).exists():
        problem = f"contains {other_document_name}; rates and compare need separate directories"
        raise InputError("out", str(out), problem)


def check_directory_available(
    out: StrPath, names: Iterable[str], overwrite: bool, is_same_job: Callable[[Row], bool]
) -> None:
    """Check that `out` is writable and holds no other job's results, before any work is done.

    The first of `names` is a JSON document. If it exists, `is_same_job` receives its content.
    """
    document_path = Path(out, next(iter(names)))
    with translate_write_errors(out):
        Path(out).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    if overwrite or not document_path.exists():
        return
    with suppress(*PARSE_ERRORS):
        if is_same_job(json.loads(document_path.read_bytes())):
            return
    raise create_conflict_error(out)


def _replace_atomically(directory: Path, writes: list[tuple[str, bytes | Path]]) -> None:
    """Write and sync every content, then rename each to its name in order. A Path is moved."""
    with tempfile.TemporaryDirectory(dir=directory, prefix=_TEMPORARY_PREFIX) as temporary:
        sources = []
        for index, (_, content) in enumerate(writes):
            sources.append(content if isinstance(content, Path) else Path(temporary, str(index)))
            if isinstance(content, bytes):
                with open(sources[-1], "wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
        for source, (name, _) in zip(sources, writes, strict=True):
            source.replace(directory / name)


def write_files(
    out: StrPath,
    files: Mapping[str, bytes],
    obsolete: Iterable[str] = (),
    overwrite: Iterable[str] = (),
    moves: Mapping[str, Path] | None = None,
) -> None:
    """Write `files` into the directory `out` atomically, and record them in the manifest.

    An existing file that does not match the manifest belongs to the user. It is preserved, and
    the new content is written to STEM.bvmbench.SUFFIX.

    Parameters
    ----------
    files : mapping of str to bytes
        Contents by file name. The first is renamed into place last.
    obsolete : iterable of str
        Names of files to delete, if they match the manifest.
    overwrite : iterable of str
        Names of files to replace even if they do not match the manifest.
    moves : mapping of str to Path, optional
        Existing files to rename into `out` after `files` are synced. They are not recorded.
    """
    directory, forced_names = Path(out), set(overwrite)

    def is_unmodified(name: str) -> bool:
        path, digests = directory / name, manifest.get(name, ())
        return path.is_file() and compute_digest(path.read_bytes()) in digests

    def is_writable(name: str, content: bytes) -> bool:
        path = directory / name
        if name in forced_names or not os.path.lexists(path) or is_unmodified(name):
            return True
        return path.is_file() and path.read_bytes() == content

    with translate_write_errors(out):
        manifest = get_manifest(directory)
        contents, notes = {}, []
        for name, content in reversed(list(files.items())):
            target = name
            while not is_writable(target, content):
                target = "{}.bvmbench{}".format(*os.path.splitext(target))
            if target != name:
                notes.append(f"kept {name}, which is edited, damaged or yours, and wrote {target}")
            contents[target] = content
        digests = {name: [compute_digest(content)] for name, content in contents.items()}
        removed_names = list(filter(is_unmodified, set(obsolete) - set(contents)))
        # Both versions of each file are valid until all are renamed, so a kill damages nothing.
        interim = manifest | {name: manifest.get(name, []) + new for name, new in digests.items()}
        final = {name: old for name, old in manifest.items() if name not in removed_names} | digests
        first, last = [(MANIFEST_FILE, serialize_manifest(version)) for version in (interim, final)]
        _replace_atomically(directory, [first, *(moves or {}).items(), *contents.items(), last])
        for name in removed_names:
            (directory / name).unlink()
    if notes:
        print(f"bvmbench: {'; '.join(notes)}.", file=sys.stderr)


def parse_suffix(out: StrPath, suffixes: Iterable[str]) -> str:
    """Return the lowercase suffix of `out` without its dot. It must be one of `suffixes`."""
    if (suffix := Path(out).suffix.lower()[1:]) not in suffixes:
        raise InputError("out", str(out), f"give a file that ends in .{', .'.join(suffixes)}")
    return suffix


def write_file(path: Path, content: bytes, overwrite: bool) -> None:
    """Write one file atomically. Replacing different content requires `overwrite`."""
    with translate_write_errors(path):
        if path.exists() and not overwrite and path.read_bytes() != content:
            raise InputError("out", str(path), "the file exists; choose another, or use overwrite")
        path.parent.mkdir(parents=True, exist_ok=True)
        _replace_atomically(path.parent, [(path.name, content)])
