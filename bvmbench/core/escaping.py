"""Escaping of control characters in user-supplied text, for every kind of output."""

import re

# C0 and C1 controls, bidirectional controls, line and paragraph separators, lone surrogates,
# and the two noncharacters that XML forbids. Joiners stay, since some scripts need them.
_CONTROL_CHARACTER = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u206f\ud800-\udfff\ufffe\uffff]"
)


def escape_controls(text: str) -> str:
    r"""Replace each control character by its Python escape, such as `\x1b` or `\n`. Idempotent."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_lines(text: str) -> str:
    """Like `escape_controls`, but keep the line feeds of `text`, which is already laid out."""
    return "\n".join(map(escape_controls, text.split("\n")))
