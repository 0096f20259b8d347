import json

import pytest

from rooftop.errors import InputError, StorageError
from rooftop.exports import output_directory as exports
from rooftop.exports.output_directory import MANIFEST_NAME, write_export_directory

FIRST_EXPORT = {"methods.tex": b"one\n", "table-comparisons.tex": b"old", "details/table-old.csv": b"old"}
LEGACY_TEXT = b"The run began on 2026-01-01 with Rooftop 0.2.0."
SECOND_EXPORT = {"methods.tex": b"two\n", "table-new.tex": b"new"}


def read_files(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and path.name != MANIFEST_NAME)
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def test_a_second_export_removes_the_first_and_leaves_the_users_files(tmp_path):
    write_export_directory(tmp_path, FIRST_EXPORT)
    (tmp_path / "table-mine.tex").write_bytes(b"mine")
    (tmp_path / "methods.tex").write_bytes(b"one\r\n")
    write_export_directory(tmp_path, SECOND_EXPORT)
    assert read_files(tmp_path) == SECOND_EXPORT | {"table-mine.tex": b"mine"}


@pytest.mark.parametrize("exported_before", [False, True])
def test_nothing_is_written_if_a_user_file_conflicts(tmp_path, exported_before):
    if exported_before:
        write_export_directory(tmp_path, FIRST_EXPORT)
    (tmp_path / "methods.tex").write_bytes(b"mine")
    before = read_files(tmp_path)
    with pytest.raises(InputError, match=r"your own or edited methods\.tex"):
        write_export_directory(tmp_path, SECOND_EXPORT)
    assert read_files(tmp_path) == before


def test_an_edited_file_of_a_previous_export_is_kept_and_named_each_time(tmp_path, caplog):
    write_export_directory(tmp_path, FIRST_EXPORT)
    (tmp_path / "table-comparisons.tex").write_bytes(b"edited")
    write_export_directory(tmp_path, SECOND_EXPORT)
    write_export_directory(tmp_path, SECOND_EXPORT)
    assert read_files(tmp_path) == SECOND_EXPORT | {"table-comparisons.tex": b"edited"}
    assert caplog.text.count("You edited table-comparisons.tex") == 2


def test_the_files_of_an_interrupted_export_are_still_replaced(tmp_path, monkeypatch):
    def write_all_but_one(path, data, write=exports.write_atomically):
        if path.name == "table-new.tex":
            raise StorageError("The disk is full.")
        write(path, data)

    write_export_directory(tmp_path, FIRST_EXPORT)
    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(exports, "write_atomically", write_all_but_one)
        write_export_directory(tmp_path, SECOND_EXPORT)
    write_export_directory(tmp_path, {"methods.tex": b"three"})
    assert read_files(tmp_path) == {"methods.tex": b"three"}


def test_a_legacy_export_is_moved_to_a_subdirectory(tmp_path, caplog):
    legacy_files = dict.fromkeys(
        ("methods.md", "methods.tex", "references.tex", "table-a.tex", "table-a.csv"), LEGACY_TEXT
    )
    for name in (*legacy_files, "table-mine.tex"):
        (tmp_path / name).write_bytes(LEGACY_TEXT)
    write_export_directory(tmp_path, SECOND_EXPORT)
    moved_files = {f"earlier-export/{name}": LEGACY_TEXT for name in legacy_files}
    assert read_files(tmp_path) == SECOND_EXPORT | moved_files | {"table-mine.tex": LEGACY_TEXT}
    assert "earlier-export" in caplog.text


def test_a_manifest_cannot_remove_a_file_outside_its_directory(tmp_path):
    write_export_directory(tmp_path / "paper", FIRST_EXPORT)
    (tmp_path / "outside").write_bytes(b"old")
    manifest = tmp_path / "paper" / MANIFEST_NAME
    manifest.write_text(json.dumps({"../outside": json.loads(manifest.read_text())["table-comparisons.tex"]}))
    with pytest.raises(InputError, match="leads outside"):
        write_export_directory(tmp_path / "paper", SECOND_EXPORT)
    assert (tmp_path / "outside").exists()
