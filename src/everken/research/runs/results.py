"""Named results, kept in one JSON Lines file for each study."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from everken.errors import EverkenError
from everken.files import replacing
from everken.research.runs.records import Record, as_record, parse_json, read_result, write_record


@dataclass(frozen=True)
class Results:
    """The result `small/ftml` begins as the loose file `small/ftml.json`, which is easy to bring
    from another machine. `fold` makes it a line of `small.jsonl`. A loose file wins over a line."""

    folder: Path

    def get(self, name: str) -> Record | None:
        # In this order, a result is found even while another process folds it.
        with suppress(FileNotFoundError):
            return self._read_loose(name)
        return _read_lines(self._study(name)).get(name)

    def keep(self, name: str, record: Record) -> None:
        with self._lock():
            self._loose(name).parent.mkdir(parents=True, exist_ok=True)
            write_record(self._loose(name), record)

    def fold(self, names: Iterable[str]) -> None:
        """A loose file is deleted only once its study's new file is whole and in place."""
        with self._lock():
            loose = {name: self._read_loose(name) for name in names if self._loose(name).exists()}
            for study in set(map(self._study, loose)):
                new = {name: record for name, record in loose.items() if self._study(name) == study}
                _write_lines(study, _read_lines(study) | new)
            for name in loose:
                self._loose(name).unlink()
                with suppress(OSError):  # A folder that holds anything else stays.
                    for folder in Path(name).parents[:-1]:
                        (self.folder / folder).rmdir()

    def _study(self, name: str) -> Path:
        return self.folder / f"{name.partition('/')[0]}.jsonl"

    def _loose(self, name: str) -> Path:
        return self.folder / f"{name}.json"

    def _read_loose(self, name: str) -> Record:
        return parse_json(self._loose(name).read_bytes(), self._loose(name))

    def _lock(self) -> FileLock:
        return FileLock(self.folder / ".lock")


def read_runs(path: Path) -> list[Record]:
    """Every result in a study's file, or else the one of a run's folder or `result.json`."""
    if path.suffix != ".jsonl" or not path.is_file():
        return [read_result(path)]
    if not (records := _read_lines(path)):
        raise EverkenError(f"{path} holds no results")
    return [as_record(record, path) for record in records.values()]


def _read_lines(path: Path) -> dict[str, Record]:
    results = {}
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        if line.strip():
            record = parse_json(line, where := f"line {number} of {path}")
            if not isinstance(name := record.pop("name", None), str) or name in results:
                raise EverkenError(f"{where} needs a name that no other line has")
            results[name] = record
    return results


def _write_lines(path: Path, results: dict[str, Record]) -> None:
    with replacing(path) as file:
        for name in sorted(results):
            file.write(json.dumps({"name": name, **results[name]}).encode() + b"\n")
