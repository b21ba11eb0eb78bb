from contextlib import suppress
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from certshift.values import format_duration, normalize_hostname, parse_duration, split_address


@pytest.mark.parametrize("text", ["90d", "2160h", "2160h0m0s", "89d24h", "+129600m", "7776000000ms", "2159.5h30m"])
def test_spellings_of_one_duration(text):
    assert parse_duration(text) == timedelta(days=90)


@pytest.mark.parametrize("text", ["", "90", "h", "1y", "1h-1m", ".s", "1e3s", "\N{ARABIC-INDIC DIGIT ONE}h", "300000d"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


@given(
    st.timedeltas(timedelta(days=-3650), timedelta(days=3650))
    | st.integers(-(9 * 10**9), 9 * 10**9).map(lambda seconds: timedelta(seconds=seconds))
)
def test_a_duration_is_read_back_as_it_was_written(duration):
    assert parse_duration(format_duration(duration), days=False) == duration


@pytest.mark.parametrize(
    "text", ["xn--bcher-kva.test", "Bücher.TEST.", "bu\N{COMBINING DIAERESIS}cher.test", " bücher\u3002test "]
)
def test_spellings_of_one_hostname(text):
    assert normalize_hostname(text) == "xn--bcher-kva.test"


@pytest.mark.parametrize(
    ("text", "cause"),
    [("https://a.test", "URL"), ("a.test:443", "port"), ("10.0.0.1", "address"), ("a..test", "not a hostname")],
)
def test_what_is_no_hostname(text, cause):
    with pytest.raises(ValueError, match=cause):
        normalize_hostname(text)


@given(st.text(max_size=20) | st.text("aZ09.-*ß:[]hms\n\u200d", max_size=12))
def test_any_text_is_read_or_refused(text):
    with suppress(ValueError):
        name = normalize_hostname(text)
        assert name.isascii() and normalize_hostname(name) == name
    with suppress(ValueError):
        assert abs(parse_duration(text)) < timedelta(days=293 * 365)
    with suppress(ValueError):
        assert split_address(text)[0] in text
