import pytest
from pydantic import BaseModel, Field

from thinkworth.runner.errors import UserError
from thinkworth.runner.validation import translate_validation_errors


class Settings(BaseModel):
    message: str = Field(default="", max_length=5)
    repeats: int = Field(default=1, ge=1)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"message": "a secret"}, "message: must have at most 5 characters (got 8)"),
        ({"repeats": 0}, "repeats: must be at least 1 (got 0)"),
        ({"repeats": "{ge}"}, "repeats: must be an integer"),
    ],
)
def test_message_names_field_and_value(values, expected):
    with pytest.raises(UserError) as exc_info, translate_validation_errors("the settings"):
        Settings(**values)
    assert str(exc_info.value) == f"Correct the settings:\n  {expected}"
