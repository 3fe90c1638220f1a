"""A log as people save and paste it, turned back into what the programs printed."""

import codecs
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import BinaryIO

from rebuild.system.text import encoding_of

CHUNK = 1 << 20
_SNIFFED = 4096

# What a runner, a logger or a mail client puts before each line.
_PREFIXES = (
    r"#\d{1,4} \d{1,6}\.\d{1,3} ",  # docker build
    r"[\w.-]{1,64}+ {1,40}+\| ",  # docker compose
    r"(?:[a-z][\w-]{1,30}\d)?\d{1,5}: ",  # srun --label, pdsh
    r"\[[^]\n]{0,60}?(?:\d[:.,]\d|/)[^]\n]{0,60}+\](?:<std...>:| )",  # clocks, mpirun, kubectl
    r"[A-Z][a-z][a-z] [ \d]\d [\d:.]{8,15} [^ \n]{1,64}+ [^ \n]{1,64}: ",  # syslog
    r"(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d[\d.,:Z+-]{0,18}+ "
    r"(?:std... [FP] |[\w.-]{1,64}+ [\w.-]{1,64}+\[\d{1,8}\]: )?",
)
_PREFIX = re.compile(rf"\n(?!\n)(?:[ \t>`]{{0,12}}+(?:{'|'.join(_PREFIXES)})){{1,4}}+")

# Regexes are kept as text, so that a log pays only for those that it needs.
_COLOUR = r"\x1b\n?(?:\[[\d;?\n]{0,24}+[A-Za-z]|\(B|\]8;[^\x07\x1b\n]{0,500}+[\x07]?)"
_COLOUR_WITHOUT_ESCAPE = r"\[(?:\d[\d;]{0,15}+m(?:\[K)?|m\[K)"
_SPELT_ESCAPES = ("\\u001b", "\\u001B", "\\x1b", "\\033", "\\e[", "#033", "^[", "\u241b")
_JSON_RECORD = r'","stream":"std...","time":"[^"]{0,40}+"\}(?:\s{0,2}\{"log":")?'
_CODE_POINT = r"\\(?:u[0-9a-fA-F]{4}|x[89a-f][0-9a-f])"
_TAG = r"</?(?:(br|p|div|pre|li)|span|code|font|b|i|em|strong)(?: [^<>]{0,200}+)?/?>"
_ENTITY = r"&(?:amp;)?(#\d{1,6}|#[xX][0-9a-fA-F]{1,5}|[a-zA-Z]{2,6});"

# Lua puts a place before an error each time that it passes the error on.
_PLACE = r'(?:[^\s:]{0,300}?\.lua|\[string "[^\n]{0,80}?"\]|\(command line\)):\d{1,6}:'
_PASSED_ON = r"\s{0,9}(?:\[thread \d+ \w+\]\s|In \d+ module of [\w.]{1,60}:\s{1,9})*"
_LONGEST_LINE = 4000

_KEPT = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.:/=()[]"
_DROPPED = bytes(byte for byte in range(128) if byte not in _KEPT)
_LOWER_CASE = bytes(range(256)).lower()
# Accented letters go too, so that Latin-1 and UTF-8 agree. Cyrillic and CJK stay.
# These are the others' sequences in UTF-8.
_OTHER_SCRIPTS = rb"[\xc2-\xcf\xd4-\xe2\xee-\xf4][\x80-\xbf]{1,3}"


def read_text(stream: BinaryIO) -> Iterator[str]:
    """The log in pieces of bounded size, decoded and without its decorations."""
    pending = "\n"
    for text in _decoded(stream):
        pending += text
        if len(pending) >= CHUNK:
            cut = _safe_cut(pending)
            yield undecorate(pending[:cut])
            pending = pending[cut:]
    yield undecorate(pending)


def undecorate(text: str) -> str:
    """`text` without escapes, HTML, colours and the prefix after each line end."""
    text = text.replace("\0", "").replace("\uff1a", ":")
    if "[" in text:
        for spelling in _SPELT_ESCAPES:
            text = text.replace(spelling, "\x1b[" if spelling == "\\e[" else "\x1b")
    if "\\" in text:
        if '"stream":' in text:
            text = re.sub(_JSON_RECORD, "", text)
        text = text.replace("\\\\", "\\").replace("\\n", "\n").replace("\\r", "\r")
        text = re.sub(_CODE_POINT, lambda match: _character(match[0]), text.replace("\\t", "\t"))
    if "<" in text:
        text = re.sub(_TAG, lambda match: "\n" if match[1] else "", text)
    if "&" in text:
        text = re.sub(_ENTITY, lambda match: _character(f"&{match[1]};"), text)
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
    if "\x1b" in text:
        text = re.sub(_COLOUR, "", text)
    if "0m" in text or "[K" in text:
        text = re.sub(_COLOUR_WITHOUT_ESCAPE, "", text)
    return _PREFIX.sub("\n", text)


def squeeze(text: str) -> str:
    """Lower-case letters, digits and `.:/=()[]` only: what wrapping and quoting cannot change.

    Each character is kept or dropped on its own, so offsets can be mapped back.
    """
    squeezed = text.encode(errors="ignore").translate(_LOWER_CASE, _DROPPED)
    return (squeezed if squeezed.isascii() else re.sub(_OTHER_SCRIPTS, b"", squeezed)).decode()


def unsqueezed_offset(text: str, offset: int) -> int:
    """Where in `text` the character at `offset` in `squeeze(text)` lies."""
    low, high = 0, len(text)
    while high - low > 1:
        middle = (low + high) // 2
        kept = len(squeeze(text[low:middle]))
        if offset < kept:
            high = middle
        else:
            low, offset = middle, offset - kept
    return low


def plain_name(text: str, start: int, end: int) -> str:
    """The name at `text[start:end]`, whole. Empty unless it is one plain word to a shell."""
    # Squeezing drops these at either end of a name.
    before = re.search(r"(?<![\w\\])[_-]*$", text[max(0, start - 9) : start])
    after = re.match(r"[\w+-]{0,60}", text[end : end + 60])
    name = (before[0] if before else "") + text[start:end] + (after[0] if after else "")
    name = re.sub(r"`?\n[ \t>`]*|\\", "", name).replace("\u2013", "-")
    return name if re.fullmatch(r"\w[\w./+-]{0,120}", name, re.ASCII) else ""


def error_line(text: str, start: int, end: int) -> str:
    """The line around `text[start:end]`. Of a chain of Lua's places, only the innermost is kept."""
    if text.startswith("stack traceback", start) and (above := text[:start].rstrip("`> \t\n")):
        start, end = len(above) - 1, len(above)
    line_start = max(text.rfind("\n", 0, start) + 1, start - _LONGEST_LINE)
    nearby = text[line_start : end + _LONGEST_LINE]
    if ".lua:" not in nearby:
        return excerpt(text, start, end, margin=70)
    own_places = re.compile(rf"(?<!\S){_PLACE}").finditer(nearby)
    place = next(reversed([p for p in own_places if p.start() < end - line_start]), None)
    if not place or start - line_start - place.end() > 200:
        return excerpt(text, start, end, margin=70)
    chained = re.compile(rf"{_PASSED_ON}({_PLACE})(?! in )")
    first, last = place.span()
    while inner := chained.match(nearby, last):
        first, last = inner.span(1)
    message = re.compile(r"\s{0,9}[^\n]{0,200}").match(nearby, last)
    last = max(message.end() if message else last, end - line_start)
    return excerpt(nearby, first, last, margin=0)


def excerpt(text: str, start: int, end: int, margin: int) -> str:
    """`text[start:end]` as one printable line, with `margin` before it and twice that after."""
    before = text[max(0, start - margin) : start].rpartition("\n")[2]
    after = text[end : end + 2 * margin].partition("\n")[0]
    if len(before) == margin:
        before = before.partition(" ")[2] if " " in before else before.partition("/")[2]
    if len(after) == 2 * margin:
        after = after.rpartition(" ")[0]
    line = " ".join((before + text[start:end] + after).split())
    if len(line) > 300:
        line = f"{line[:145]} ... {line[-150:]}"
    # Bytes that were not UTF-8 are most often Latin-1.
    characters = (chr(ord(c) - 0xDC00) if "\udc80" <= c <= "\udcff" else c for c in line)
    return "".join(filter(str.isprintable, characters)).strip("`>| ")


def _decoded(stream: BinaryIO) -> Iterator[str]:
    data = b""
    while len(data) < _SNIFFED and (more := stream.read(_SNIFFED)):
        data += more
    encoding = encoding_of(data)
    errors = "surrogateescape" if encoding == "utf_8" else "replace"
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    yield decoder.decode(data).removeprefix("\ufeff")
    while data := stream.read(CHUNK):
        yield decoder.decode(data)


def _safe_cut(text: str) -> int:
    """A place near the end that is not inside a prefix, a colour or an entity."""
    for separator in ("\r\n", "\n", "\\n", " "):
        if (cut := text.rfind(separator, len(text) // 2)) > 0:
            return cut
    return len(text)


@lru_cache(maxsize=1024)
def _character(escape: str) -> str:
    if escape.startswith("\\"):
        return chr(int(escape[2:], 16))
    import html

    return html.unescape(escape)
