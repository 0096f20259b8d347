"""Write an Inspect AI log in bounded memory, although `write_eval_log` takes a whole log at once.

An .eval file is a ZIP archive with a member for each sample and a list of their summaries. Inspect writes every
member, a part of the log at a time, and the parts are joined here.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile

from inspect_ai.log import EvalLog, EvalSample, write_eval_log

from rooftop.errors import RooftopError

_SUMMARIES_MEMBER = "summaries.json"


def write_eval_archive(file: BinaryIO, header: EvalLog, parts: Iterable[list[EvalSample]]) -> None:
    """Write `header` and the samples of all `parts` to `file` as an .eval archive."""
    empty_log = EvalLog(eval=header.eval.model_copy(update={"dataset": type(header.eval.dataset)()}))
    with (
        tempfile.TemporaryDirectory() as directory,
        tempfile.TemporaryFile() as summaries,
        ZipFile(file, "w", ZIP_DEFLATED) as archive,
    ):
        path = Path(directory, "part.eval")
        for samples in parts:
            write_eval_log(empty_log.model_copy(update={"samples": samples}), path)
            with ZipFile(path) as part_archive:
                copied_count = _copy_archive_members(part_archive, archive, lambda name: name.startswith("samples/"))
                if copied_count != len(samples) or _SUMMARIES_MEMBER not in part_archive.namelist():
                    raise RooftopError("Unsupported Inspect AI log layout. Install inspect-ai==0.3.298.")
                summaries.write(
                    (b"," if summaries.tell() else b"") + part_archive.read(_SUMMARIES_MEMBER).strip()[1:-1]
                )
        write_eval_log(header, path)
        with ZipFile(path) as part_archive:
            _copy_archive_members(part_archive, archive, lambda name: name != _SUMMARIES_MEMBER)
        summaries.seek(0)
        with archive.open(_SUMMARIES_MEMBER, "w") as member:
            member.write(b"[")
            shutil.copyfileobj(summaries, member)
            member.write(b"]")


def write_json_log(file: BinaryIO, header: EvalLog, parts: Iterable[list[EvalSample]]) -> None:
    """Write `header` and the samples of all `parts` to `file` as one JSON document, held in memory."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "log.json")
        write_eval_log(header.model_copy(update={"samples": [sample for part in parts for sample in part]}), path)
        with path.open("rb") as source:
            shutil.copyfileobj(source, file)


def _copy_archive_members(source: ZipFile, destination: ZipFile, is_included: Callable[[str], bool]) -> int:
    """Copy the members of `source` whose name satisfies `is_included` to `destination`, and return their count."""
    members = [member for member in source.infolist() if is_included(member.filename)]
    for member in members:
        destination.writestr(member.filename, source.read(member), member.compress_type)
    return len(members)
