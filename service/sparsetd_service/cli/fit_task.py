"""What `sparsetd fit` was asked to do, wherever it is then done."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparsetd.api.inputs import is_episode_file
from sparsetd.errors import InputError, quoted
from sparsetd.readers.formats import COMPRESSED, TABLES, format_of


@dataclass(frozen=True)
class FitTask:
    """A file, how to read and fit it, and where to write the model and its report."""

    file: Path
    table_options: dict[str, Any]
    fit_options: dict[str, Any]
    name: str | None
    save: Path | None
    report: Path | None

    @classmethod
    def checked(cls, **fields: Any) -> FitTask:
        """The task, if its outputs can be written, with each option where its file needs it."""
        task = cls(**fields)
        task._check_outputs()
        if not task.is_table:  # Arrays keep all their columns, and the fit picks among them.
            for option in "features", "ignore":
                if option in task.table_options:
                    task.fit_options[option] = ",".join(task.table_options.pop(option)).split(",")
        return task

    @property
    def is_table(self) -> bool:
        return not is_episode_file(self.file) and format_of(self.file) in (*TABLES, *COMPRESSED)

    @property
    def dataset_name(self) -> str:
        return self.name or self.file.name

    def _check_outputs(self) -> None:
        taken = [self.file.resolve()]
        for flag, path in ("--save", self.save), ("--report", self.report):
            if path is None:
                continue
            if not path.parent.is_dir():
                raise InputError(f"{flag}: there is no folder {quoted(path.parent)}; create it.")
            if path.resolve() in taken:
                raise InputError(f"{flag} would overwrite {quoted(path)}; give another name.")
            taken.append(path.resolve())
