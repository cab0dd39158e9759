"""The base of everything that is validated once and then stored or sent."""

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    """A model that can't be changed, and refuses unknown fields, infinities and NaN."""

    # Building a validator takes about a millisecond a class, which a command shouldn't pay for unused ones.
    # Errors leave out the values, since they can reach a log.
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, hide_input_in_errors=True
    )
