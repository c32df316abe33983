"""Arrow's many types as the few in which cells are handled: text, numbers, booleans and times."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsetd.data.durations import durations_as_days
from sparsetd.data.labels import UUID_BYTES, is_uuid
from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables import questions

_USUAL_TYPES = (pa.string(), pa.float64(), pa.int64())
_BINARY_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(UUID_BYTES))
_UUID_HYPHENS = (8, 12, 16, 20)
"""How many hexadecimal digits stand before each hyphen (RFC 9562)."""


def plain_values(name: str, values: pa.Array) -> pa.Array:
    """The values of column `name`, decoded. A UUID becomes its text, and a duration its days."""
    if values.type in _USUAL_TYPES:
        return values
    if pa.types.is_dictionary(values.type):
        return plain_values(name, values.dictionary).take(values.indices)
    if pa.types.is_duration(values.type):
        days = durations_as_days(values.to_numpy(zero_copy_only=False))
        return pa.array(days, from_pandas=True)
    if values.type == pa.uuid():
        return _uuid_text(values.storage)
    if values.type in _BINARY_TYPES and _holds_uuids(values):
        return _uuid_text(values)
    try:
        return values.cast(_supported_type(name, values.type))
    except pa.ArrowInvalid:
        raise InputError(f"Column {quoted(name)} holds bytes that are not UTF-8 text.") from None


def _holds_uuids(binary: pa.Array) -> bool:
    """Whether bytes are UUIDs that have lost their type, as they do in polars."""
    present = binary.cast(pa.large_binary()).drop_null()
    have_the_length = pc.all(pc.equal(pc.binary_length(present), UUID_BYTES)).as_py()
    return bool(have_the_length) and any(is_uuid(value.as_py()) for value in pc.unique(present))


def _uuid_text(binary: pa.Array) -> pa.Array:
    """Values of 16 bytes as 123e4567-e89b-12d3-a456-426614174000."""
    encoded = binary.cast(pa.large_binary()).dictionary_encode()
    hexadecimal = b"".join(encoded.dictionary.to_pylist()).hex().encode()
    digits = np.frombuffer(hexadecimal, np.uint8).reshape(-1, 2 * UUID_BYTES)
    characters = np.ascontiguousarray(np.insert(digits, _UUID_HYPHENS, ord("-"), axis=1))
    texts = characters.view(f"S{characters.shape[1]}").ravel()
    return pa.array(texts).cast(pa.large_string()).take(encoded.indices)


def _supported_type(name: str, arrow_type: pa.DataType) -> pa.DataType:
    """The type in which the values of column `name` are handled. Nested types are refused."""
    types = pa.types
    if types.is_decimal(arrow_type):  # A float would merge long ids.
        if arrow_type.bit_width >= 128:
            return arrow_type
        return pa.decimal128(arrow_type.precision, arrow_type.scale)
    if types.is_float16(arrow_type):
        return pa.float64()
    is_extension = isinstance(arrow_type, pa.BaseExtensionType)
    if types.is_nested(arrow_type) or is_extension or types.is_interval(arrow_type):
        raise InputError.of(
            f"Column {quoted(name)} holds {quoted(arrow_type)}",
            "give each value a column of its own, or list it under ignore",
            questions.leave_out(name),
        )
    is_primitive = types.is_primitive(arrow_type) and not types.is_null(arrow_type)
    return arrow_type if is_primitive else pa.large_string()
