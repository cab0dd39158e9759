"""Bytes to text."""

# What Windows programs save. With more to choose from, a lone ³ or é is taken for another script.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def decode(data: bytes) -> str:
    """Empty for bytes that aren't text."""
    import chardet  # slow to load, and DICOM files don't need it

    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    return data.decode(encoding, "replace") if encoding else ""
