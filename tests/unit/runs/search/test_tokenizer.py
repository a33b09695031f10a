"""Search finds a word in any script, and highlights it in the original text."""

import random

import pytest

from runs.search import documents, tokenizer


def matches_index(query, text):
    """Evaluate the query as Postgres evaluates its tsquery."""
    lexemes = tokenizer.extract_lexemes(text)
    return all(
        any(
            lexeme.startswith(expected) if is_prefix else lexeme == expected
            for lexeme in lexemes
            for expected, is_prefix in group
        )
        for term in tokenizer.extract_terms(query)
        for group in tokenizer.get_query_lexemes(term)
    )


@pytest.mark.parametrize(
    ("query", "text", "expected_highlight"),
    [
        ("上海", "我住在上海市", "上海"),
        ("市", "我住在上海市", "市"),
        ("𠮷野", "𠮷野家で", "𠮷野"),
        ("データ", "ﾃﾞｰﾀベースを使う", "ﾃﾞｰﾀ"),
        ("gpt", "使用GPT模型", "GPT"),
        ("서울", "저는 서울에서 삽니다", "서울"),
        ("กรุงเทพ", "ฉันอยู่ที่กรุงเทพมหานคร", "กรุงเทพ"),
        ("น้ำ", "ดื่มน้ำเย็น", "น้ำ"),
        ("ភាសា", "ខ្ញុំនិយាយភាសាខ្មែរ", "ភាសា"),
        ("မြန်မာ", "ကျွန်တော်မြန်မာစကား", "မြန်မာ"),
        ("किताब", "ये किताबें हैं", "किताबें"),
        ("घर", "घरों में", "घरों"),
        ("தமிழ்", "தமிழில் பேசு", "தமிழில்"),
        ("كتاب", "قرأت والكِتَابُ هنا", "كِتَابُ"),
        ("کتاب", "کتاب\u200cها", "کتاب"),
        ("שלום", "בְּשָׁלוֹם", "שָׁלוֹם"),
        ("дом", "В ДОМАХ", "ДОМАХ"),
        ("Москва", "Я живу в Москве.", "Москве"),
        ("Москвой", "Это Москва", "Москва"),
        ("новый", "нет нового", "нового"),
        ("музей", "около музея", "музея"),
        ("домами", "мой дом", "дом"),
        ("Україна", "живу в Україні", "Україні"),
        ("άνθρωπος", "των ανθρώπων", "ανθρώπων"),
        ("लड़का", "दो लड़के", "लड़के"),
        ("છોકરો", "બે છોકરા", "છોકરા"),
        ("കേരളം", "ഞാൻ കേരളത്തിൽ", "കേരളത്തിൽ"),
        ("თბილისი", "მე თბილისში", "თბილისში"),
        ("Warszawa", "w Warszawie", "Warszawie"),
        ("cities", "one city", "city"),
        ("invoices", "the invoice", "invoice"),
        ("running", "it runs", "runs"),
        ("οδος", "Η ΟΔΌΣ", "ΟΔΌΣ"),
        ("ISPARTA", "ıspartalı", "ıspartalı"),
        ("strasse", "(Straße)", "Straße"),
        ("cafe", "le cafe\u0301_noir", "cafe\u0301"),
    ],
)
def test_word_is_matched_and_highlighted(query, text, expected_highlight):
    terms = tokenizer.extract_terms(query)
    assert matches_index(query, text)
    assert tokenizer.has_contiguous_terms(text, terms)
    excerpt = documents.build_excerpt(text, terms)
    assert [part for part, is_match in excerpt if is_match] == [expected_highlight]
    assert "".join(part for part, _ in excerpt) == text


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("海上", "上海"),
        ("海上", "大海，上面"),
        ("काम", "कीमत कम"),
        ("かき", "かぎ"),
        ("ป่า", "ป้า"),
        ("cat", "category"),
        ("cats", "category"),
        ("city", "citizen"),
        ("planet", "plan"),
        ("Австрия", "Австралия"),
    ],
)
def test_different_word_with_same_letters_does_not_match(query, text):
    assert not matches_index(query, text)


def test_long_term_must_be_contiguous():
    assert not tokenizer.has_contiguous_terms("上海，海大，大学", {"上海大学"})


def test_longest_indexed_text_fits_in_tsvector_without_repeated_bigrams():
    text = "".join(map(chr, random.Random(0).choices(range(0x4E00, 0x9FFF), k=documents.MAX_TEXT_LENGTH)))
    assert f"'{text[-2:]}'" in documents.build_tsvector(text)
