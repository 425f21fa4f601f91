"""The base of every record that is read from a file."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Strict(BaseModel):
    """A misspelt key is an error, never a silently ignored setting."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def describe_faults(error: ValidationError) -> str:
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]])) for fault in error.errors()
    )
