import pytest

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.client.endpoint import normalize_url


@pytest.mark.parametrize(
    "text", ["localhost:8080", "http://localhost:8080/", "http://localhost:8080/v1/chat/completions"]
)
def test_url_variants_are_normalized(text):
    assert normalize_url(text) == "http://localhost:8080"


@pytest.mark.parametrize("text", ["", "ftp://localhost", "http://localhost:port", "http://me:secret@localhost"])
def test_invalid_url_error_omits_password(text):
    with pytest.raises(UserError) as exc_info:
        normalize_url(text)
    assert "secret" not in str(exc_info.value)
