"""What YAML writes on the lines below a name, in a file or in a diff of one."""

import re
from collections.abc import Sequence

from registry.policy.masks.scanner import Span

_REST_OF_NAMES_LINE = re.compile(rb"(?:&[\w-]++[ \t]*+)?(?:[|>][\d+-]{0,2}[ \t]*+)?(?:#[^\r\n\xff]{0,300}+)?(?=\r?\n)")
_BEFORE_A_BLOCK = re.compile(rb"(?:\s*+[+-](?=\s{2}|\r?\n))*+\s*+")


def indented_block(text: bytes, name_start: int, end: int) -> Sequence[Span]:
    """`end` is where a value would begin on the name's own line."""
    if not (rest := _REST_OF_NAMES_LINE.match(text, end)):
        return ()
    indent = len(text[max(0, name_start - 80) : name_start].rpartition(b"\n")[2])
    margin = rb"[ \t+-][ \t]{%d}" % (indent - 1) if indent else b""
    line = rb"(?:\r?\n[ \t+-]?(?=\r?\n))*+\r?\n%b(?:[ \t]|- )[^\r\n\xff]*+" % margin
    block = re.compile(rb"(?:%b)++" % line).match(text, rest.end())
    before = block and _BEFORE_A_BLOCK.match(text, *block.span())
    return [(before.end(), block.end())] if block and before else ()
