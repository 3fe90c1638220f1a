"""Looks for text in files, compressed ones included."""

import gzip

import zstandard

_UNPACKERS = {b"\x1f\x8b": gzip.open, b"\x28\xb5": zstandard.open}


def files_holding(text, *places):
    def holds(file):
        with file.open("rb") as raw, _UNPACKERS.get(raw.read(2), open)(file, "rb") as opened:
            return text.encode() in opened.read()

    found = (file for place in places for file in (place, *place.rglob("*")))
    return [file for file in found if file.is_file() and holds(file)]
