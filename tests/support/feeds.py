"""Random feeds, stored batch by batch as a server stores them, but with no database."""

import io
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.sparse as sp

from sparsetd.data.layout import Data, Layout
from sparsetd_schemas.datasets import UploadQuery
from sparsetd_service.jobs.tasks import DatasetFiles, store_upload
from sparsetd_service.settings import Settings
from sparsetd_storage.files.arrays import BatchRecord
from tests.support.server import npz_bytes

SETTINGS = Settings()


class Unmerged(DatasetFiles):
    """A dataset that is read in the batches that were uploaded."""

    def open(self, n_batches=None, cluster=None):
        files = {batch.file: batch.digest for batch in self.batches[:n_batches]}
        return Data(self.store.batches(self.id, files), self.layout)


def stored(store, uploads, kind=DatasetFiles, dataset=None):
    """`dataset`, or a new one, after these uploads, each of which is its columns and its query."""
    dataset = dataset or kind(store, f"ds_{kind.__name__}", (), Layout())
    body = store.root / "body"
    for columns, query in uploads:
        if "reward" in columns:
            pyarrow.csv.write_csv(pa.table(columns), file := io.BytesIO())
            body.write_bytes(file.getvalue())
        else:
            body.write_bytes(npz_bytes(columns))
        file_format = "csv" if "reward" in columns else "npz"
        upload = store_upload(dataset, body, file_format, UploadQuery(**query), SETTINGS, None)
        batch = upload.batch
        store.confirm(dataset.id, batch.file)
        record = BatchRecord(batch.file, batch.digest, batch.n_transitions, batch.n_terminated)
        dataset = replace(dataset, batches=(*dataset.batches, record), layout=upload.layout)
    return dataset


def arrays(rng, n_batches, ids=True, sparse=(), masks=()):
    """Six slots hold an episode each, and a slot's number is the id of all its episodes.

    The batches in `sparse` are CSR. Those in `masks` have masks and propensities.
    """
    n_slots = 6 if ids else 1
    states = rng.normal(size=(n_slots, 4))
    for index in range(n_batches):
        slots = rng.integers(n_slots, size=rng.integers(8, 16))
        phi, phi_next = np.empty((2, len(slots), 4))
        terminated = np.zeros(len(slots), bool)
        for row, slot in enumerate(slots):
            phi[row] = states[slot]
            phi_next[row] = states[slot] = 0.5 * states[slot] + rng.normal(size=4)
            terminated[row] = rng.random() < 0.3 and not (ids and slot in slots[row + 1 :])
        actions = rng.integers(2 if index < 1 else 3, size=len(slots))
        convert = sp.csr_array if index in sparse else np.asarray
        columns = {"phi": convert(phi), "phi_next": convert(phi_next), "terminated": terminated}
        columns |= {"rewards": phi[:, 0] * actions + rng.normal(size=len(slots))}
        columns |= {"actions": actions} | ({"episode": slots} if ids else {})
        if index in masks:
            labels = np.arange(2 if index < 1 else 3)
            allowed = (rng.random((len(slots), len(labels))) < 0.8) | (labels == actions[:, None])
            columns |= {"action_labels": labels, "allowed_actions": allowed}
            columns |= {"next_allowed_actions": np.ones_like(allowed)}
            columns |= {"propensities": 1 / allowed.sum(axis=1)}
        yield columns, {}


def log(rng, n_batches, until=None, **query):
    """Customers who join and leave. With `until`, each batch is a month.

    Without a period, a customer's times count its own rows. With `until="column"`, a batch stops
    inside its period for its customers, and not all of them return.
    """
    usage = dict(enumerate(rng.normal(size=12)))
    n_rows = dict.fromkeys(range(12 + 3 * n_batches), 0)
    for index in range(n_batches):
        rows = []
        usage |= {12 + 3 * index + i: rng.normal() for i in range(3)}
        for customer in list(usage):
            if index and rng.random() < 0.3:
                continue
            n = 1 if index and (until or rng.random() < 0.7) else 2
            seen_days = rng.choice([9, 19])
            leaves = rng.random() < 0.15
            for i in range(n):
                usage[customer] = 0.7 * usage[customer] + rng.normal()
                action = rng.integers(2)
                day = _date(month=index - (n - 1 - i), day=0)
                row = {"episode": f"c{customer}", "time": day if until else n_rows[customer]}
                row |= {"usage": usage[customer], "action": "ab"[action], "propensity": 0.5}
                row |= {"reward": usage[customer] * action + rng.normal()}
                row |= {"terminated": leaves and i == n - 1}
                if until == "column":
                    row["seen"] = _date(index, seen_days)
                rows.append(row)
                n_rows[customer] += 1
            if leaves:
                del usage[customer]
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        if until:
            end = "seen" if until == "column" else _date(index + 1, day=-1)
            query |= {"period": "month", "until": end}
        yield columns, dict(query)


def _date(month, day):
    return str(np.datetime64("2024-02") + np.timedelta64(month, "M") + np.timedelta64(day, "D"))
