import gettext
import random
from collections import Counter
from pathlib import Path

import django
import pytest

from registry.policy.errors import Invalid
from registry.policy.text.encodings import spreadsheet_text

SAVED_IN = {
    **{"ru": "cp1251", "uk": "cp1251", "pl": "cp1250", "cs": "cp1250", "hu": "cp1250", "de": "cp1252", "fr": "cp1252"},
    **{"es": "cp1252", "tr": "cp1254", "el": "cp1253", "he": "cp1255", "ar": "cp1256", "lt": "cp1257", "th": "cp874"},
    **{"zh_Hans": "gbk", "zh_Hant": "cp950", "ja": "cp932", "ko": "cp949"},
}


def sheet(*requests):
    return "request,tool\n" + "".join(f"{request},notes_find\n" for request in requests)


def outcomes(rows, files):
    """How files are read whose requests are sentences from the translations of Django's admin."""
    chance, counts = random.Random(7), Counter()
    for language, encoding in SAVED_IN.items():
        catalog = gettext.translation("django", Path(django.__file__).parent / "contrib/admin/locale", [language])
        texts = [it for it in catalog._catalog.values() if 12 < len(it) < 90 and not (it.isascii() or "%" in it)]
        texts = [it for it in texts if "\n" not in it and it.encode(encoding, "replace").decode(encoding) == it]
        for _ in range(files):
            text = sheet(*chance.sample(texts, rows))
            try:
                counts["right" if spreadsheet_text(text.encode(encoding)) == text else "wrong"] += 1
            except Invalid:
                counts["refused"] += 1
    return counts


def test_files_in_the_common_code_pages_are_read_rightly():
    assert outcomes(rows=5, files=2) == {"right": 2 * len(SAVED_IN)}


@pytest.mark.parametrize("request_", ["Rain in Orléans?", "Don’t say “no” – ever", "a\xa0b"])
def test_english_with_a_few_marks_is_western(request_):
    assert spreadsheet_text(sheet(request_).encode("cp1252")) == sheet(request_)


def test_text_far_down_a_long_file_decides_its_encoding():
    text = sheet(*["Find the note"] * 10_000, "Найди мою заметку про отпуск")
    assert spreadsheet_text(text.encode("cp1251")) == text


def test_a_file_that_reads_in_two_ways_is_refused_with_both_until_its_encoding_is_given():
    text = sheet("Book a table", "Find café")
    with pytest.raises(Invalid, match=r"Line 3 reads .*“Find café,notes_find” in cp1252.* Give the encoding"):
        spreadsheet_text(text.encode("cp1252"))
    assert spreadsheet_text(text.encode("cp1252"), "Windows-1252") == text


@pytest.mark.parametrize("encoding", ["klingon", "base64", "a\0b"])
def test_an_unknown_encoding_is_named(encoding):
    with pytest.raises(Invalid, match="There is no encoding"):
        spreadsheet_text(b"request,tool", encoding)


def test_one_foreign_line_in_a_utf_8_file_is_named():
    with pytest.raises(Invalid, match="Line 4 cannot be read as Unicode"):
        spreadsheet_text(sheet("Größe ändern", "Найди заметку").encode() + "Café,notes_find\n".encode("cp1252"))
