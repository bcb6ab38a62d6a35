"""Standalone checks of the markers that open and close turns."""

from collections.abc import Iterator

from thinkworth.runner.findings import Finding, Severity
from thinkworth.runner.templates.analysis.profile import TemplateProfile
from thinkworth.runner.templates.analysis.thinking_switch import get_probe_ending
from thinkworth.runner.templates.analysis.turn_format import MAX_LEXEMES
from thinkworth.runner.templates.finding_specs import build_finding
from thinkworth.runner.templates.markers import is_bos, is_marker, split_lexemes
from thinkworth.runner.templates.probes import ANSWER, FOLLOW_UP, QUESTION
from thinkworth.runner.templates.vocabulary import ROLE_TOKENS, Vocabulary

# GLM and MiniCPM have no end marker: the next user header is their stop token.
_STOP_HEADERS = (["<|user|>"], ["<用户>"])


def check_markers(profile: TemplateProfile, vocabulary: Vocabulary | None) -> Iterator[Finding]:
    if QUESTION not in profile.plain.prompt:
        return
    findings = (
        _check_generation_prompt(profile),
        _check_end_marker(profile, vocabulary),
        _check_foreign_markers(profile, vocabulary) if vocabulary else None,
        _check_double_bos(profile, vocabulary),
    )
    yield from filter(None, findings)


def _check_generation_prompt(profile: TemplateProfile) -> Finding | None:
    for rendering in (profile.plain, profile.thinking_off):
        ending = get_probe_ending(rendering)
        if not rendering.error and not profile.turn_format.opens_assistant_turn(ending):
            evidence = f"After the question comes only {ending[:200]!r}."
            message = "The prompt does not end with an open assistant header."
            return build_finding("no-generation-prompt", evidence, message=message)
    return None


def _check_end_marker(profile: TemplateProfile, vocabulary: Vocabulary | None) -> Finding | None:
    turn_format = profile.turn_format
    if turn_format.after_answer is None:
        return None
    severity: Severity = "fault"
    separator = profile.renderings["multi-turn"].prompt.partition(ANSWER)[2].partition(FOLLOW_UP)[0]
    evidence = f"Between an answer and the next question comes {separator[:200]!r}."
    if not turn_format.end_markers:
        if _stops_at_user_header(profile, vocabulary):
            return None
        message = "The assistant's turns have no end marker."
        if not any(map(is_marker, turn_format.after_answer)):
            severity = "note"  # A plain-text format may rely on stop strings.
    elif vocabulary and not vocabulary.contains_stop_token(turn_format.after_answer + turn_format.after_last_answer):
        message = f"The end marker {' '.join(turn_format.end_markers)} does not stop this model."
        evidence = f"The model stops at {vocabulary.eos_token or 'no declared token'}."
        if vocabulary.declared_stops is None and set(turn_format.end_markers) <= vocabulary.special_tokens:
            severity = "note"  # Only a GGUF lists every stop token.
    else:
        return None
    return build_finding("no-end-marker", evidence, severity, message=message)


def _stops_at_user_header(profile: TemplateProfile, vocabulary: Vocabulary | None) -> bool:
    turn_format = profile.turn_format
    if vocabulary and vocabulary.contains_stop_token(turn_format.user_header):
        return True
    has_end_marker = turn_format.user_end_markers or turn_format.eos_token in turn_format.after_last_answer
    return turn_format.user_header in _STOP_HEADERS and not has_end_marker


def _check_foreign_markers(profile: TemplateProfile, vocabulary: Vocabulary) -> Finding | None:
    lexemes = [*profile.turn_format.lexemes, *split_lexemes(get_probe_ending(profile.plain))[:MAX_LEXEMES]]
    markers = [marker for marker in dict.fromkeys(filter(is_marker, lexemes)) if marker not in profile.template.tokens]
    if not (multi_token_markers := [marker for marker in markers if marker not in vocabulary.special_tokens]):
        return None
    evidence = f"Not single tokens of the model's vocabulary: {' '.join(multi_token_markers)}."
    if _is_plain_text_format(profile, markers, multi_token_markers, vocabulary):
        message = "Some role markers are plain text to the model, as a few families intend."
        return build_finding("foreign-markers", evidence, "note", message=message)
    return build_finding("foreign-markers", evidence, message="The template's role markers are not the model's.")


def _is_plain_text_format(
    profile: TemplateProfile, markers: list[str], multi_token_markers: list[str], vocabulary: Vocabulary
) -> bool:
    """Return whether headers are plain text and turns end with a stop token, as in Zephyr and early Mistral."""
    if not vocabulary.contains_stop_token(profile.turn_format.after_answer or []):
        return False
    if markers == multi_token_markers and ROLE_TOKENS & vocabulary.special_tokens:
        return False
    return not (ROLE_TOKENS - {"<|user|>", "[INST]"}) & set(multi_token_markers)


def _check_double_bos(profile: TemplateProfile, vocabulary: Vocabulary | None) -> Finding | None:
    prompt, bos_token = profile.tokenizer_input, profile.template.bos_token
    lexeme, next_lexeme, *_ = [*split_lexemes(prompt), "", ""]
    if is_marker(lexeme) and (lexeme == next_lexeme or (is_bos(lexeme, bos_token) and is_bos(next_lexeme, bos_token))):
        evidence = f"The prompt starts {prompt[:80]!r}."
    elif vocabulary and vocabulary.adds_bos and lexeme == vocabulary.bos_token and not prompt.startswith(lexeme):
        evidence = f"The tokenizer adds {lexeme}, and the server cannot remove the template's from {prompt[:80]!r}."
    else:
        return None
    consequence = "It never saw that in training, and its answers get worse with no error."
    return build_finding("double-bos", evidence, consequence=consequence)
