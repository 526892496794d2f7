"""The manifest of an output directory: the SHA-256 of every file that bvmbench wrote there."""

import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from ..core.errors import InputError
from ..results.serialization import FORMAT_VERSION, to_csv, to_json

MANIFEST_FILE = "bvmbench-manifest.json"
STUDY_FILE, COMPARISON_FILE = "study.json", "compare.json"
# Maps a file name to its valid digests: two while the file is being replaced, and otherwise one.
Manifest = dict[str, list[str]]
# The exceptions that a missing, malformed or incomplete JSON document or NumPy archive can raise.
PARSE_ERRORS = (OSError, ValueError, LookupError, TypeError, AttributeError)
_ARCHIVE_ERRORS = (EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error)
Parsed = TypeVar("Parsed")


class DamagedFileError(InputError):
    """A stored file is missing, is malformed, or fails its checksum."""


def compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def serialize_manifest(manifest: Manifest) -> bytes:
    return to_json({"format": FORMAT_VERSION, "files": dict(sorted(manifest.items()))}).encode()


def read_manifest(directory: Path) -> Manifest | None:
    """Return the manifest of `directory`, or None if there is none, as in format 1."""
    try:
        files = json.loads((directory / MANIFEST_FILE).read_bytes())["files"]
        return {name: [*digests] for name, digests in files.items()}
    except (FileNotFoundError, NotADirectoryError):
        return None
    except PARSE_ERRORS:
        problem = f"{MANIFEST_FILE} is damaged; delete it to open the results without checksums"
        raise DamagedFileError("directory", str(directory), problem) from None


def get_manifest(directory: Path) -> Manifest:
    """Return the stored manifest, or else infer one from the JSON documents in `directory`.

    An inferred manifest accepts a CSV file only if it equals the table generated from its document.
    """
    if manifest := read_manifest(directory):
        return manifest
    names: list[str] = []
    tables: dict[str, str] = {}
    for document_name in (STUDY_FILE, COMPARISON_FILE, "claims.json"):
        with suppress(*PARSE_ERRORS):
            document = json.loads((directory / document_name).read_bytes())
            if document_name == STUDY_FILE:
                tables |= {f"{name}.csv": to_csv(document[name]) for name in ("summary", "slopes")}
                names += ["state.npz", "state.earlier.npz", "rates.pdf", "rates.png"]
            elif document_name == COMPARISON_FILE:
                tables["compare.csv"] = to_csv(document["rows"])
                names += ["densities.npz", "densities.pdf", "densities.png"]
                names += ["predictive.csv"] * (document["settings"]["model"] in ("logit", "probit"))
            else:
                claim_ids = [os.path.basename(claim["id"]) for claim in document["claims"]]
                names += [f"{name}.{suffix}" for name in claim_ids for suffix in ("pdf", "png")]
            names.append(document_name)
    manifest = {name: [compute_digest(table.encode())] for name, table in tables.items()}
    paths = filter(Path.is_file, map(directory.joinpath, names))
    return manifest | {path.name: [compute_digest(path.read_bytes())] for path in paths}


def read_verified(path: Path) -> bytes:
    """Return the content of `path`. Raise ValueError if its digest is not in the manifest."""
    manifest = read_manifest(path.parent)
    while True:
        content = path.read_bytes()
        digests = (manifest or {}).get(path.name)
        if digests is None or compute_digest(content) in digests:
            return content
        # A running study may have replaced the file since the manifest was read.
        previous_manifest, manifest = manifest, read_manifest(path.parent)
        if manifest == previous_manifest:
            raise ValueError("checksum mismatch")


def parse_verified_file(path: Path, parse: Callable[[bytes, Path], Parsed]) -> Parsed:
    """Return `parse(content, directory)` of `path`. Raise DamagedFileError on any defect."""
    try:
        return parse(read_verified(path), path.parent)
    except InputError:
        raise
    except PARSE_ERRORS + _ARCHIVE_ERRORS as error:
        reason = error.strerror if isinstance(error, OSError) else f"the file is damaged ({error})"
        problem = f"cannot read {path.name}: {reason}"
        raise DamagedFileError("directory", str(path.parent), problem) from None


def resolve_inside(directory: Path, name: str) -> Path:
    """Return `directory / name`. Raise InputError if the path resolves outside `directory`."""
    if not (directory / name).resolve().is_relative_to(directory.resolve()):
        raise InputError("directory", str(directory), f"{name!r} points outside the directory")
    return directory / name
