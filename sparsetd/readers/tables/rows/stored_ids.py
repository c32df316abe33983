"""The ids of an appended table, spelled as the earlier batches of its dataset spell them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsetd.data.batches import batch_metadata
from sparsetd.data.labels import Codebook, label, nfkc_label
from sparsetd.data.layout import Data
from sparsetd.readers.tables.rows.scan import Scan


def with_stored_ids(scan: Scan, earlier: Data | None) -> Scan:
    """The scan with each id that an earlier batch holds in another spelling changed to that one.

    The batches are searched only if the table has ids that NFKC would change, such as №1.
    """
    cells = scan.cells.get("episode")
    if earlier is None or cells is None or not cells.is_text:
        return scan
    if pc.all(pc.string_is_ascii(cells.values), min_count=0).as_py():
        return scan
    distinct, inverse = cells.unique()
    ids = [label(value) for value in distinct.to_pylist()]
    if all(text == nfkc_label(text) for text in ids):
        return scan
    codebook = Codebook(_stored_ids(earlier), earlier.layout.as_written)
    codes = codebook.codes(ids)
    spellings = pa.array([*codebook.labels, ""], pa.large_string())
    values = spellings.take(codes[inverse] % len(spellings))  # A blank, −1, picks the last.
    return replace(scan, cells=scan.cells | {"episode": replace(cells, values=values)})


def _stored_ids(data: Data) -> list[str]:
    ids = [np.empty(0, str)]
    for index in range(len(data.batches)):
        batch = batch_metadata(data.batches, index)
        ids.append(batch.episodes.ids.astype(str))
        if batch.last_steps is not None:
            ids.append(batch.last_steps.ids.astype(str))
    return list(map(str, np.unique(np.concatenate(ids))))
