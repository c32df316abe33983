"""A column type for users' text, which may hold NUL. PostgreSQL's own types refuse that."""

import re

from sqlalchemy import Dialect, Text, TypeDecorator

_ESCAPE = "\ufdd0"
"""A noncharacter, which Unicode sets aside for a program's internal use."""
_CODES = {"\0": f"{_ESCAPE}0", _ESCAPE: f"{_ESCAPE}1"}
_ENCODING = str.maketrans(_CODES)
_CHARACTERS = {code: character for character, code in _CODES.items()}
_ANY_CODE = re.compile("|".join(_CHARACTERS))


class _EscapedText(TypeDecorator[str]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.translate(_ENCODING)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and _ANY_CODE.sub(lambda code: _CHARACTERS[code[0]], value)


ANY_TEXT = Text().with_variant(_EscapedText(), "postgresql")
