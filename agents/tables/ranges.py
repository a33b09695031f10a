"""A range that the caller chooses in place of the detected one."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class TableRange(BaseModel):
    model_config = ConfigDict(extra="forbid")

    table: str
    first_line: Annotated[int, Field(ge=1, le=2**31, description="The header's line, or the sheet's row, from 1.")]
    last_line: Annotated[int | None, Field(ge=1, le=2**31)] = None
    header_rows: Annotated[int, Field(ge=0, le=10)] = 1
    columns: Annotated[
        str, Field(pattern=r"^([A-Za-z]{1,3}(:[A-Za-z]{1,3})?)?$", description="Such as B:F. By default, all.")
    ] = ""

    @model_validator(mode="after")
    def check_order(self) -> Self:
        if self.last_line is not None and self.last_line < self.first_line:
            raise ValueError(f"last_line {self.last_line} is before first_line {self.first_line}")
        return self

    def contains_line(self, line: int) -> bool:
        return self.first_line <= line <= (self.last_line or line)
