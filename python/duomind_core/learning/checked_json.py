"""JSON, checked against a model. Errors name the file and the key."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from duomind_core.errors import InputError, os_errors_as

_Model = TypeVar("_Model", bound=BaseModel)


def read_json(path: Path, model: type[_Model], *, limit: int = 8 << 20) -> _Model:
    with os_errors_as(InputError, f"cannot read {path}"):
        if not path.is_file() or path.stat().st_size > limit:
            raise InputError(f"{path} is missing, or is not a file of up to {limit:,} bytes")
        return parse_json(path.read_bytes(), model, str(path))


def parse_json(text: bytes, model: type[_Model], where: str) -> _Model:
    try:
        return model.model_validate_json(text.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{where}: it is not UTF-8") from None
    except ValidationError as failure:
        error = failure.errors()[0]
        raise InputError(": ".join(filter(None, [where, ".".join(map(str, error["loc"])), error["msg"]]))) from None
