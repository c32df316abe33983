"""The service's answers."""

from typing import Any


class Resource(dict[str, Any]):
    """A JSON object whose fields, and those of the objects inside it, are also attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return _as_resources(self[name])
        except KeyError:
            raise AttributeError(f"There is no field {name!r}, only {', '.join(self)}.") from None


def _as_resources(value: Any) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return list(map(Resource, value))
    return Resource(value) if isinstance(value, dict) else value
