"""`read_table`, with its options by name."""

from typing import Any

from sparsetd._utils.keywords import require_known, with_signature
from sparsetd.api import signatures
from sparsetd.data.layout import Data
from sparsetd.readers.tables.options import TableOptions


@with_signature(signatures.read_table)
def read_table(table: Any, **options: Any) -> Data:
    """Read a log or a table of transitions once, to give it to `sparsetd.fit` many times.

    `table` is the path of a CSV, Parquet or Arrow file, or a data frame. A role goes by default to
    the column of its name. The result's `layout` says how the table was read.
    """
    from sparsetd.readers.tables import reading  # A fit of arrays does not wait for Arrow.

    require_known(options, TableOptions.model_fields)
    return reading.read_table(table, **options)
