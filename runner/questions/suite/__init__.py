"""The built-in suite: workplace documents generated from a seed, with computed expected answers."""

from thinkworth.runner.questions.suite.generator import MAX_SIZE, generate
from thinkworth.runner.questions.suite.suite_names import SIZES, load_by_name, replace_size

__all__ = ["MAX_SIZE", "SIZES", "generate", "load_by_name", "replace_size"]
