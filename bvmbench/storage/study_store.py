"""The output directory of a study: checkpoints, exported tables, and staged replacement."""

import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..core.errors import InputError
from ..core.typing import StrPath
from ..results.serialization import list_cells, list_stored_keys, to_csv, to_json
from ..results.study_record import StudyRecord
from .atomic_files import (
    create_conflict_error,
    lock_directory,
    reject_other_command,
    remove_temporary_directories,
    translate_write_errors,
    write_files,
)
from .manifest import (
    COMPARISON_FILE,
    MANIFEST_FILE,
    STUDY_FILE,
    DamagedFileError,
    get_manifest,
    parse_verified_file,
    read_manifest,
    read_verified,
    resolve_inside,
)
from .migration import parse_study_document
from .replicate_values import (
    VALUES_DIRECTORY,
    get_value_file_name,
    get_value_path,
    list_value_files,
    read_records,
)
from .study_state import StoredRun, pack_state, unpack_state

_STATE_FILE, _PREVIOUS_STATE_FILE = "state.npz", "state.earlier.npz"
_PRIMARY_FILES = (STUDY_FILE, _STATE_FILE, _PREVIOUS_STATE_FILE)
_EXPORTED_FILES: tuple[str, ...] = (
    "summary.csv",
    "slopes.csv",
    "scaling.csv",
    "rates.pdf",
    "rates.png",
)
_EXPORTED_FILES += ("collapse.pdf", "collapse.png")
_ALL_FILES = (*_PRIMARY_FILES, *_EXPORTED_FILES)
_STAGING_DIRECTORY = "bvmbench-replacement"
FigureRenderer = Callable[[StudyRecord], dict[str, bytes]]  # Returns the contents by file name.


def _read_state(directory: Path, damaged_names: list[str]) -> StoredRun | None:
    """Return the latest intact checkpoint, and append damaged ones to `damaged_names`."""
    for name in (_STATE_FILE, _PREVIOUS_STATE_FILE):
        if (directory / name).exists():
            try:
                return parse_verified_file(directory / name, unpack_state)
            except DamagedFileError:
                damaged_names.append(name)
    return None


def has_study(directory: StrPath) -> bool:
    return any(Path(directory, name).exists() for name in _PRIMARY_FILES)


def check_destination(out: StrPath, overwrite: bool) -> None:
    """Reject a directory with a comparison, tables of unknown origin or a damaged manifest.

    If a study is to be replaced, also reject a user's file that its replacement would overwrite.
    """
    read_manifest(Path(out))
    reject_other_command(out, STUDY_FILE, COMPARISON_FILE)
    if not overwrite and not has_study(out):
        for name in filter(lambda name: Path(out, name).exists(), _EXPORTED_FILES):
            raise create_conflict_error(out, f" ({name})")
    if overwrite and has_study(out):
        staging_directory = get_staging_directory(out)
        user_names = set(_ALL_FILES) - set(_list_staged_files(staging_directory))
        for name in sorted(user_names):
            if os.path.lexists(staging_directory / name):
                problem = f"{_STAGING_DIRECTORY}/{name} was not written by bvmbench; move the file"
                raise InputError("out", str(out), problem)


def read_stored_run(directory: Path, damaged_names: list[str]) -> StoredRun | None:
    """Return the run to resume, if any, and append damaged files to `damaged_names`."""
    if not has_study(directory):
        return None
    run = _read_state(directory, damaged_names)
    try:
        document = parse_verified_file(directory / STUDY_FILE, parse_study_document)
    except DamagedFileError as error:
        if run is None:
            others = "".join(f", nor {name}" for name in damaged_names)
            problem = f"{error.problem}{others}; choose another directory, or use overwrite"
            raise DamagedFileError("out", str(directory), problem) from None
        damaged_names.append(STUDY_FILE)
        return run
    if run is None and not damaged_names:
        damaged_names.append(_STATE_FILE)
    keys = list_stored_keys(document["study"], document["summary"], document["slopes"])
    return run or StoredRun(document["study"], keys, {})


def write_checkpoint(record: StudyRecord, out: StrPath) -> None:
    """Write the document and the state. The previous state is retained as a fallback."""
    files = {STUDY_FILE: to_json(record.to_dict()).encode()}
    if record.state:
        files[_STATE_FILE] = pack_state(record)
        with suppress(OSError, ValueError):
            files[_PREVIOUS_STATE_FILE] = read_verified(Path(out, _STATE_FILE))
    write_files(out, files, overwrite=_PRIMARY_FILES)


def publish_study(
    record: StudyRecord, out: StrPath, render_figures: FigureRenderer, overwrite: bool = False
) -> None:
    """Write the checkpoint and tables before the figures, so a plotting failure loses no work."""
    forced_names = _EXPORTED_FILES if overwrite else ()
    write_checkpoint(record, out)
    tables = zip(_EXPORTED_FILES, (record.summary, record.slopes, record.scaling), strict=False)
    files = {name: to_csv(rows).encode() for name, rows in tables if rows}
    write_files(out, files, obsolete=[_PREVIOUS_STATE_FILE], overwrite=forced_names)
    write_files(out, render_figures(record), overwrite=forced_names)


def get_staging_directory(out: StrPath) -> Path:
    """Return the directory that holds the replacement of the study in `out` until it completes."""
    if (staging_directory := Path(out, _STAGING_DIRECTORY)).is_symlink():
        raise InputError("out", str(out), f"{_STAGING_DIRECTORY} is a symbolic link; move the link")
    return staging_directory


def _list_staged_files(staging_directory: Path) -> list[str]:
    """Return the names among `_ALL_FILES` that bvmbench wrote in `staging_directory`."""
    try:
        manifest = get_manifest(staging_directory)
    except DamagedFileError:  # A damaged manifest still shows that a study was staged here.
        return list(_ALL_FILES)
    return [name for name in _ALL_FILES if name in manifest]


def discard_staged(out: StrPath) -> None:
    """Delete the staged replacement of the study in `out`, but no file of the user's."""
    if not (staging_directory := get_staging_directory(out)).is_dir():
        return
    # The manifest is deleted last, so that an interrupted deletion can be completed.
    names = (*_list_staged_files(staging_directory), MANIFEST_FILE)
    with translate_write_errors(out):
        remove_temporary_directories(staging_directory)
        for path in (*list_value_files(staging_directory), *map(staging_directory.joinpath, names)):
            path.unlink(missing_ok=True)
    for directory in (staging_directory / VALUES_DIRECTORY, staging_directory):
        with suppress(OSError):  # A directory with a user's file remains.
            directory.rmdir()


def _read_value_file_names(directory: Path) -> set[str]:
    """Return the names of the value files of the study in `directory`, if that is readable."""
    with suppress(InputError):
        if (run := read_stored_run(directory, [])) and run.study["keep_values"]:
            return {get_value_file_name(*cell) for cell in list_cells(run.study, run.keys)}
    return set()


def promote_staged(out: StrPath) -> None:
    """Replace the study in `out` by the published study in its staging directory."""
    directory, staging_directory = Path(out), get_staging_directory(out)
    old_value_names = _read_value_file_names(directory)
    with translate_write_errors(out):
        value_paths = list_value_files(staging_directory)
        moves = {f"{VALUES_DIRECTORY}/{path.name}": path for path in value_paths}
        if moves:
            resolve_inside(directory, VALUES_DIRECTORY).mkdir(exist_ok=True)
        paths = filter(Path.exists, map(staging_directory.joinpath, _ALL_FILES))
        files = {path.name: path.read_bytes() for path in paths}
        write_files(out, files, obsolete=_ALL_FILES, overwrite=_ALL_FILES, moves=moves)
        for name in old_value_names - moves.keys():
            with suppress(InputError):
                resolve_inside(directory, name).unlink(missing_ok=True)
    discard_staged(out)


def save_study(
    record: StudyRecord, out: StrPath, render_figures: FigureRenderer, overwrite: bool
) -> None:
    """Write `record` and its value files to `out`. Replacing another study needs `overwrite`."""
    with lock_directory(out):
        check_destination(out, overwrite)
        if is_replacement := overwrite and has_study(out):
            discard_staged(out)
        elif has_study(out) and load_study_record(out).to_dict() != record.to_dict():
            raise create_conflict_error(out)
        destination = get_staging_directory(out) if is_replacement else Path(out)
        with translate_write_errors(out):
            destination.mkdir(exist_ok=True)
            source = record.output_directory
            if record.study["keep_values"] and source and not source.samefile(destination):
                for row_index, row in enumerate(record.summary):
                    if len(read_records(record, row_index)):
                        path = get_value_path(destination, row, row["n"])
                        path.parent.mkdir(exist_ok=True)
                        shutil.copyfile(get_value_path(source, row, row["n"]), path)
        publish_study(record, destination, render_figures, overwrite)
        if is_replacement:
            promote_staged(out)


def load_study_record(location: StrPath) -> StudyRecord:
    """Read the complete or partial study at `location`: a directory, or its JSON document."""
    path = Path(location) if str(location).endswith(".json") else Path(location, STUDY_FILE)
    document = parse_verified_file(path, parse_study_document)
    damaged_names: list[str] = []
    run = _read_state(path.parent, damaged_names)
    if damaged_names:
        print(f"bvmbench: damaged in {path.parent}: {', '.join(damaged_names)}.", file=sys.stderr)
    state = list(run.cells.values()) if run and run.study == document["study"] else []
    sections = document["study"], document["summary"], document["slopes"]
    equivalence, scaling = document.get("equivalence", []), document.get("scaling", [])
    return StudyRecord(*sections, state, equivalence, path.parent, scaling)
