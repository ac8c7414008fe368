"""Turn a file's bytes into text."""

import locale
import re
import warnings

from bayescal.io.options import NoSpectraError

_NUMBERS = b"0123456789."
_PUNCTUATION_AS_SPACES = bytes.maketrans(bytes(range(64)), b" " * 64)
_MOST_WORDS = 2000
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_OTHER_SCRIPTS = ("cp1251", "cp1253", "cp932", "cp949", "gb18030")
#: How a word looks in UTF-8 or in another script. A lone accent would only mislead the detector.
_TELLING = re.compile(rb"^[\x80-\xff]{2}|[\xc2-\xf4][\x80-\xbf]|[\x81-\x83]")
_LATIN = ("cp1250", "cp1252", "cp1254")
_CODE_PAGES = {"cp874", "cp932", "cp936", "cp949", "cp950", *(f"cp{n}" for n in range(1250, 1259))}


def encoding_of(sample: bytes, where: object) -> str:
    """The encoding of these bytes: Unicode, the code page in which Excel saves text here, or that
    of another script.

    No second Latin code page is offered, since a few ids cannot show which it is: given the choice,
    the detector takes Italian for Central European. It sees only words, which numbers would drown.
    """
    if sample.isascii() and b"\0" not in sample[:1024]:
        return "utf-8"
    import chardet

    words = []
    if not sample.isascii():
        tokens = dict.fromkeys(sample.translate(_PUNCTUATION_AS_SPACES, _NUMBERS).split())
        words = [token for token in tokens if not token.isascii()][:_MOST_WORDS]
    code_page = locale.getencoding() if locale.getencoding() in _CODE_PAGES else "cp1252"
    encoding = chardet.detect(
        sample if b"\0" in sample[:1024] else b" ".join(filter(_TELLING.search, words)),
        include_encodings=(*_UNICODE, code_page, *_OTHER_SCRIPTS * (code_page == "cp1252")),
        empty_input_encoding=code_page,
        no_match_encoding=code_page,
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise NoSpectraError(
            f"{where} is neither text nor an instrument format that bayescal knows. "
            "Export the spectra as CSV, JCAMP-DX or SPC."
        )
    doubtful = (w for w in words if len({w.decode(e, "replace") for e in (encoding, *_LATIN)}) > 1)
    if encoding not in _UNICODE and (word := next(doubtful, None)):
        warnings.warn(
            f"{where} does not state its encoding, and was read as {encoding}. If "
            f"{word.decode(encoding, 'replace')!r} is garbled, save the file as UTF-8, or name its "
            "code page with encoding= (--encoding): cp1250 is Central European, cp1251 Cyrillic, "
            "cp1252 Western and cp1254 Turkish.",
            stacklevel=2,
        )
    return encoding


def undecodable(where: object, encoding: str | None) -> ValueError:
    return ValueError(
        f"{where} cannot be decoded as {encoding}. Save it as UTF-8, or name its encoding "
        "with encoding= (--encoding), such as cp1252."
    )


def decode_names(fields: list[bytes], encoding: str | None, where: object) -> list[str]:
    """The texts in the fixed fields of a binary file, each of which ends at its first zero."""
    names = [field.partition(b"\0")[0] for field in fields]
    encoding = encoding or encoding_of(b" ".join(names), where)
    try:
        return [name.decode(encoding, "backslashreplace").strip() for name in names]
    except LookupError as error:
        raise undecodable(where, encoding) from error
