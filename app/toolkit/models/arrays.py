"""A NumPy array as a field of a model file or a cohort row."""

import base64
import math
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, NonNegativeInt, model_validator

from app.toolkit.contract.frozen import Frozen


class Array(Frozen):
    """Little-endian floats in row-major order, as base64: a quarter the size of a JSON list."""

    shape: tuple[NonNegativeInt, ...] = Field(max_length=4)
    dtype: Literal["<f4", "<f8"]
    data: str

    @classmethod
    def of(cls, values: ArrayLike, dtype: Literal["<f4", "<f8"] = "<f8") -> Self:
        array = np.asarray(values, dtype=dtype)
        return cls(shape=array.shape, dtype=dtype, data=base64.b64encode(array.tobytes()).decode())

    def values(self) -> NDArray[Any]:
        flat = np.frombuffer(base64.b64decode(self.data, validate=True), dtype=self.dtype)
        if flat.size != math.prod(self.shape):
            raise ValueError("the array's data doesn't match its shape")
        return flat.reshape(self.shape)

    @model_validator(mode="after")
    def _finite(self) -> Self:
        if not np.isfinite(self.values()).all():
            raise ValueError("the array holds NaN or infinity")
        return self
