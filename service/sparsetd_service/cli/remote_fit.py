"""`sparsetd fit` on a running server. It imports no NumPy, which keeps it quick to start."""

from typing import Any

from sparsetd import InputError
from sparsetd_service.cli.connecting import connect
from sparsetd_service.cli.fit_task import FitTask


def fit_on_server(task: FitTask, url: str | None, verify: str) -> dict[str, Any]:
    """Upload and fit the file, write any outputs, and return the API's answers."""
    with connect(url, verify) as client:
        dataset = client.upload(task.file, name=task.dataset_name, **task.table_options)
        try:
            model = client.fit_record(dataset, name=task.name, **task.fit_options)
        except InputError:
            client.delete(dataset)  # The corrected command uploads it again.
            raise
        route = f"/models/{model.id}"
        if task.save:
            task.save.write_bytes(client.get_bytes(f"{route}/download"))
        if task.report:
            task.report.write_bytes(client.get_bytes(f"{route}/report"))
        return {
            "dataset": dataset,
            "model": model,
            "features": client.get(f"{route}/features")["features"],
            "effects": client.get(f"{route}/effects")["effects"],
            "bound": client.get(f"{route}/bound"),
            "units": client.get(f"{route}/units"),
        }
