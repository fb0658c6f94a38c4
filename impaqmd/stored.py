"""Any report's fields as JSON, and back. Reading never runs code.

Arrays, DataFrames, and dictionaries whose keys are not text are objects with a tag. Numbers that
are not finite are written NaN and Infinity, as Python and JavaScript spell them.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, get_origin

import numpy as np
from numpy.typing import NDArray

Record = TypeVar("Record")


def encoded(value: Any) -> Any:
    """A value as the dictionaries and lists of JSON."""
    if is_dataclass(value):
        return {x.name: encoded(getattr(value, x.name)) for x in fields(value) if x.init}
    if isinstance(value, np.ndarray):
        return {"__array__": value.ravel().tolist(), "dtype": value.dtype.str, "shape": value.shape}
    if hasattr(value, "columns") and hasattr(value, "index"):
        columns = {name: encoded(column.to_numpy()) for name, column in value.items()}
        index = encoded(value.index.to_numpy())
        return {"__frame__": columns, "index": index, "index_name": value.index.name}
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: encoded(item) for key, item in value.items()}
    if isinstance(value, Mapping):
        return {"__pairs__": encoded(list(value.items()))}
    if isinstance(value, list | tuple):
        return [encoded(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def decoded(stored: Any, kind: type[Record]) -> Record:
    """The dataclass `kind` that was `encoded`. It raises a ValueError if that cannot be."""
    import pandas as pd
    from cattrs import Converter, cols
    from cattrs.errors import CattrsError

    def untagged(value: Any) -> Any:
        match value:
            case {"__array__": values, "dtype": dtype, "shape": shape}:
                return np.array(values, dtype).reshape(shape)
            case {"__frame__": columns, "index": index, "index_name": name}:
                return pd.DataFrame(untagged(columns), pd.Index(untagged(index), name=name))
            case {"__pairs__": pairs}:
                return {tuple(x) if isinstance(x, list) else x: untagged(y) for x, y in pairs}
            case dict():
                return {key: untagged(item) for key, item in value.items()}
        return [untagged(item) for item in value] if isinstance(value, list) else value

    arrays: tuple[Any, ...] = np.ndarray, NDArray
    converter = Converter(detailed_validation=False)
    converter.register_structure_hook_factory(cols.is_sequence, cols.list_structure_factory)
    converter.register_structure_hook_func(
        lambda hint: (get_origin(hint) or hint) in arrays, lambda x, _: np.asarray(x)
    )
    converter.register_structure_hook(pd.DataFrame, lambda frame, _: pd.DataFrame(frame))
    try:
        return converter.structure(untagged(stored), kind)
    except CattrsError as error:
        raise ValueError(error) from None
