from datetime import datetime

import psutil
import pytest
from support.templates import render_prompt

from thinkworth.runner.errors import UserError
from thinkworth.runner.templates.checks.report import check_template
from thinkworth.runner.templates.probes import PROBES
from thinkworth.runner.templates.rendering import sandbox
from thinkworth.runner.templates.template import Template


def build_template(text):
    return Template(name="pasted", source="pasted", text=text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "CPU time limit"),
        ("{% set a = [1] %}{% for b in a %}{{ a.append(1) or '' }}{% endfor %}", "CPU time limit"),
        ("{{ 9 ** (9 ** 9) }}", "CPU time limit"),
        ("{{ 'x' * 10 ** 10 }}", "memory"),
        ("{% for a in range(99999) %}{{ 'x' * 999 }}{% endfor %}", "output exceeds"),
        ("{% for a in range(10 ** 9) %}{% endfor %}", "Range too big"),
        ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}", "recursion limit"),
        ("{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}", "recursion limit"),
        ("x" * 200_001, r"at most 200,000 characters \(got 200,001\)"),
        ("\n{{ messages.__class__ }}", r"'__class__' \(line 2\)"),
        ("{{ cycler['__init__'] }}", "__init__"),
        ("{{ raise_exception | attr('__globals__') }}", "__globals__"),
        ("{{ '{0.__class__}'.format(messages) }}", "__class__"),
        ("{% if tools %}{{ tools.__class__ }}{% endif %}", "__class__"),
    ],
    ids=lambda value: value[:30],
)
def test_unsafe_template_is_rejected_without_leaking_a_process(text, cause, monkeypatch):
    monkeypatch.setattr(sandbox, "MAX_CPU_SECONDS", 0.6 if cause == "CPU time limit" else sandbox.MAX_CPU_SECONDS)
    initial_children = set(psutil.Process().children())
    with pytest.raises(UserError, match=f"was rejected: .*{cause}"):
        check_template(build_template(text))
    assert set(psutil.Process().children()) <= initial_children


@pytest.mark.parametrize("field", ["text", "tool_text"])
@pytest.mark.parametrize("line", ["{% if %}", "{{ 1 | no_such_filter }}", "{{ messages.__class__ }}"])
def test_an_error_quotes_its_line(field, line):
    template = build_template("1\n2\n3\n4").model_copy(update={field: f"a\r\nb\n  {line}\nc"})
    with pytest.raises(UserError) as error:
        check_template(template)
    assert f"(line 3) in `{line}`" in str(error.value)


def test_a_template_cannot_read_files(tmp_path):
    (tmp_path / "secret.txt").write_text("secret")
    with pytest.raises(UserError, match="no loader"):
        render_prompt(build_template(f"{{% include '{tmp_path / 'secret.txt'}' %}}"), PROBES["plain"])


def test_rendering_matches_transformers():
    text = (
        "  {% for n in [1, 2] %}\n{% generation %}{{ n }}{% endgeneration %}{% break %}{% endfor %}\n"
        "{{ {'b': '<é>', 'a': 1} | tojson }} {{ strftime_now('%Y') }} {{ bos_token }}{{ '\\ud800' }}"
    )
    with sandbox.open_sandbox(build_template(text)) as renderer:
        assert renderer.render(PROBES["plain"], datetime(2031, 1, 1)).prompt == '1{"b": "<é>", "a": 1} 2031 <s>?'


def test_output_limit_scales_with_conversation_size():
    content = "{{ 长 }} " * 100_000
    body = {"messages": [{"role": "user", "content": content}]}
    assert render_prompt(build_template("{{ messages[0].content }}"), body) == content
