"""Find out whether thinking is worth its cost on your model, and whether your chat template works.

Each public name is imported on first use, so that a command or `load_policy` loads only the libraries that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from thinkworth.runner.errors import UserError
    from thinkworth.runner.policy.router import Policy, load_policy
    from thinkworth.runner.python_api.operations import load_run, run, score
    from thinkworth.runner.python_api.policy_results import PolicyResult
    from thinkworth.runner.python_api.results import RunResult
    from thinkworth.runner.python_api.scorers import register_scorer
    from thinkworth.runner.python_api.template_checks import TemplateCheck, check_template
    from thinkworth.runner.questions.question import Question
    from thinkworth.runner.scoring.custom import ScorerReply

__all__ = [
    "Policy",
    "PolicyResult",
    "Question",
    "RunResult",
    "ScorerReply",
    "TemplateCheck",
    "UserError",
    "check_template",
    "load_policy",
    "load_run",
    "register_scorer",
    "run",
    "score",
]

_NAMES_BY_MODULE = {
    "errors": ("UserError",),
    "policy.router": ("Policy", "load_policy"),
    "python_api.operations": ("load_run", "run", "score"),
    "python_api.policy_results": ("PolicyResult",),
    "python_api.results": ("RunResult",),
    "python_api.scorers": ("register_scorer",),
    "python_api.template_checks": ("TemplateCheck", "check_template"),
    "questions.question": ("Question",),
    "scoring.custom": ("ScorerReply",),
}

if not TYPE_CHECKING:  # a type checker would accept any name in a module that has `__getattr__`

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"thinkworth.runner.{module}"), name)
        raise AttributeError(f"module 'thinkworth' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
