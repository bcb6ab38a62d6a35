"""Memoize the decisions of math-verify's LaTeX parser. Runs only in the sandbox process.

ANTLR caches only the decisions that need no rule stack. This grammar is ambiguous, so most formulas need the others,
which take most of the parse time. A decision depends only on the rule stack and on the types of the tokens that it
examined, so the cache cannot change a parse.
"""

import sys
from typing import Any

from antlr4 import ParserATNSimulator
from latex2sympy2_extended.antlr_parser import PSParser

MAX_CACHED_TOKENS = 200_000  # about 50 MB


class CachingSimulator(ParserATNSimulator):  # type: ignore[misc]
    # A trie for each decision and rule stack. An edge is a token type, and a leaf is the predicted alternative.
    _tries: dict[object, Any] = {}  # noqa: RUF012
    _token_count = 0
    _last_index = 0  # of the tokens that the current decision examined

    def adaptivePredict(self, tokens: Any, decision: int, context: Any) -> int:
        key = decision, self.parser.getPrecedence(), *_list_invoking_states(context)
        node, offset = self._tries.get(key), 1
        while isinstance(node, dict):
            node, offset = node.get(tokens.LA(offset)), offset + 1
        if node is not None:
            return int(node)
        self._last_index = tokens.index
        alternative: int = super().adaptivePredict(tokens, decision, context)
        self._store_prediction(
            [key, *(token.type for token in tokens.tokens[tokens.index : self._last_index + 1])], alternative
        )
        return alternative

    def getExistingTargetState(self, *args: Any) -> Any:
        self._last_index = max(self._last_index, self._input.index)
        return super().getExistingTargetState(*args)

    def computeReachSet(self, *args: Any) -> Any:
        self._last_index = max(self._last_index, self._input.index)
        return super().computeReachSet(*args)

    @classmethod
    def _store_prediction(cls, path: list[object], alternative: int) -> None:
        if cls._token_count > MAX_CACHED_TOKENS:
            cls._tries, cls._token_count = {}, 0
        cls._token_count += len(path)
        node = cls._tries
        for edge in path[:-1]:
            node = node.setdefault(edge, {})
        node[path[-1]] = alternative


def enable_prediction_cache() -> None:
    """Replace the simulator class of the generated parser, which has no option for it."""
    vars(sys.modules[PSParser.__module__])["ParserATNSimulator"] = CachingSimulator


def _list_invoking_states(context: Any) -> list[int]:
    states = []
    while context is not None:
        states.append(context.invokingState)
        context = context.parentCtx
    return states
