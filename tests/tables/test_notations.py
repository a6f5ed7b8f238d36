"""Numbers, times and dates as people write them."""

from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from babel.numbers import format_currency, format_decimal
from hypothesis import given, settings
from hypothesis import strategies as st

from ssl_ppl.tables.detection.fitting import fit_columns

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def fitted_to(cells, kind=None, name="x"):
    return fit_columns(pl.DataFrame({name: cells}), {name: kind} if kind else {})


def read(cells, kind=None, fit=None, name="x"):
    columns = fitted_to(cells if fit is None else fit, kind, name)
    return columns.encode(pl.DataFrame({name: cells}))[:, 0]


def moments(years):
    return [datetime(1970, 1, 1) + timedelta(seconds=round(s)) for s in (years - 1970) * 31_556_952]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["(1,204.50)", "17.25", "$ (3.00)", "($4.00)"], [-1204.5, 17.25, -3, -4]),
        (["12.5-", "7.0", "3.25 CR", "4.00 DR"], [-12.5, 7, -3.25, 4]),
        (["USD 12.50", "-13.5 EUR", "US$4", "Rs.500", "R 7.5"], [12.5, -13.5, 4, 500, 7.5]),
        (["1 200,50 zł", "12,- kr.", "R$ 3,10"], [1200.5, 12, 3.1]),
        (["49.5%", "-3 %", "(2%)", "0"], [0.495, -0.03, -0.02, 0]),
        (["12,5 %", "%7"], [0.125, 0.07]),
        (["3.5 kg", "4kg", "500 g", "2 KG"], [3.5, 4, 0.5, 2]),
        (["21.5°C", "-3 °C"], [21.5, -3]),
        (["12.5° N", "3.25°S", "4° W"], [12.5, -3.25, -4]),
        (["1.5 kg", "2 kilos", "250 grams", "approx. 3 kg"], [1.5, 2, 0.25, 3]),
        (["2.4 GHz", "3 GHz", "800 MHz"], [2.4, 3, 0.8]),
        (["$1.5T", "$80B", "'12"], [1.5e12, 8e10, 12]),
        (["120 km/h", "80 km/h"], [120, 80]),
        (["1 year", "10+ years", "6 months", "2 years"], [1, 10, 0.5, 2]),
        (["1.5m", "2m"], [1.5, 2]),
        (["1.2k", "950", "3.4M", "2m", "1.1bn"], [1200, 950, 3.4e6, 2e6, 1.1e9]),
        (["$2.5m", "$3B"], [2.5e6, 3e9]),
        (["12,34,567.5", "1,00,000", "999"], [1234567.5, 1e5, 999]),
        (["1'234.5", "12\N{RIGHT SINGLE QUOTATION MARK}000"], [1234.5, 12000]),
        (["\u0661\u0662\u066b\u0665", "\u0967\u0966", "\uff13\uff0e\uff15"], [12.5, 10, 3.5]),
        (["870", "12.400", "1.050", "615"], [870, 12400, 1050, 615]),
        (["870", "12,400", "1,050", "615"], [870, 12400, 1050, 615]),
        (["0.870", "12.400", "615"], [0.87, 12.4, 615]),
        (["1.5E-3", "2 x 10^3", "4e2"], [0.0015, 2000, 400]),
        (["1,5E-3", "2,25"], [0.0015, 2.25]),
        (["1/2", "2 3/4", "1½", "¼", "-1-1/8", "3"], [0.5, 2.75, 1.5, 0.25, -1.125, 3]),
        (["1st", "22nd", "3rd"], [1, 22, 3]),
        (["1.5", "#DIV/0!", "unknown", "\N{EM DASH}"], [1.5, np.nan, np.nan, np.nan]),
        (["09:30", "17:05:30", "0:00"], [34200, 61530, 0]),
        (["9:30 AM", "12:15 a.m.", "3 PM", "12:00pm"], [34200, 900, 54000, 43200]),
        (["36:00:00", "-0:01:30.5"], [129600, -90.5]),
        (["45:10", "1:02:03", "3:07"], [2710, 3723, 187]),
        (["1:23.4", "0:59.9"], [83.4, 59.9]),
        (["1h 30m", "45 mins", "2d 1h", "1 hr 5 secs"], [5400, 2700, 176400, 3605]),
        (["PT1H30M", "1 days 00:00:10", "2 days, 0:01:00"], [5400, 86410, 172860]),
    ],
)
def test_numbers(cells, expected):
    np.testing.assert_allclose(read(cells), expected)


@quick
@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=8),
    st.sampled_from(["en_US", "de_DE", "fr_FR", "de_CH", "en_IN", "pt_BR", "sv_SE", "nl_NL"]),
    st.sampled_from(["USD", "EUR", "INR", None]),
)
def test_amounts_in_any_locale(cents, locale, currency):
    amounts = np.array([*cents, 25]) / 100
    cells = [
        format_decimal(own, "#,##0.00", locale)
        if currency is None
        else format_currency(own, currency, locale=locale, format_type="accounting")
        for own in amounts
    ]
    np.testing.assert_allclose(read(cells), amounts)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("Tuesday, March 5th, 2019", (2019, 3, 5)),
        ("Tue, 05 Mar 2019 14:07:09 +0130", (2019, 3, 5, 12, 37, 9)),
        ("Tue Mar  5 14:07:09 EST 2019", (2019, 3, 5, 19, 7, 9)),
        ("Tue Mar 05 2019 14:07:09 GMT-0500 (Eastern Standard Time)", (2019, 3, 5, 19, 7, 9)),
        ("the 5th of March 2019 at 3 pm", (2019, 3, 5, 15)),
        ("05/Mar/2019:14:07:09 +0000", (2019, 3, 5, 14, 7, 9)),
        ("Wed 13/03/2019", (2019, 3, 13)),
        ("13. 3. 2019", (2019, 3, 13)),
        ("05MAR2019", (2019, 3, 5)),
        ("5-Mar-19", (2019, 3, 5)),
        ("Mar 5, 99", (1999, 3, 5)),
        ("2019-Mar-05", (2019, 3, 5)),
        ("Sept. 5, 2019", (2019, 9, 5)),
        ("5. März 2019", (2019, 3, 5)),
        ("martes, 5 de febrero de 2019", (2019, 2, 5)),
        ("2019年3月5日", (2019, 3, 5)),
        ("2019/3/5 14h07", (2019, 3, 5, 14, 7)),
        ("2019-03-05T14:07:09.000Z", (2019, 3, 5, 14, 7, 9)),
        ("2019-03-05 14:07:09-08", (2019, 3, 5, 22, 7, 9)),
        ("20190305T140709Z", (2019, 3, 5, 14, 7, 9)),
        ("20190305140709", (2019, 3, 5, 14, 7, 9)),
        ("2019-07-05 14:07:09 Europe/Berlin", (2019, 7, 5, 12, 7, 9)),
        ("2019-03-05_14-07-09", (2019, 3, 5, 14, 7, 9)),
        ("05-MAR-19 02.07.09.000 PM", (2019, 3, 5, 14, 7, 9)),
        ("05.03.2019, 14:07 Uhr", (2019, 3, 5, 14, 7)),
        ("03.13.2019 - 14:07", (2019, 3, 13, 14, 7)),
        ("13 03 2019", (2019, 3, 13)),
        ("March 2019", (2019, 3, 1)),
        ("Mar-19", (2019, 3, 1)),
        ("2019-03", (2019, 3, 1)),
        ("03/2019", (2019, 3, 1)),
        ("2019Q3", (2019, 7, 1)),
        ("Q4 2019", (2019, 10, 1)),
        ("2019-W10-2", (2019, 3, 5)),
    ],
)
def test_dates(cell, expected):
    assert fitted_to([cell] * 5).types == {"x": "date"}
    assert moments(read([cell], fit=[cell] * 5)) == [datetime(*expected)]


@quick
@given(
    st.lists(st.datetimes(datetime(1980, 1, 1), datetime(2028, 1, 1)), max_size=5),
    st.sampled_from(["%d/%m/%Y", "%m-%d-%y", "%A %d %B %Y", "%b %d, %Y", "%Y.%m.%d", "%Y%m%d"]),
    st.sampled_from([" %H:%M:%S", " %I:%M:%S %p", "T%H:%M:%S+00:00"]),
)
def test_any_moment_reads_back(stamps, day, clock):
    stamps = [own.replace(microsecond=0) for own in [*stamps, datetime(2001, 7, 28)]]
    assert moments(read([own.strftime(day + clock) for own in stamps])) == stamps


@pytest.mark.parametrize("years", [[1938, 1962, 1985, 2007], [1951, 1966], [2024, 2049]])
def test_years_of_two_digits_stay_close_together(years):
    days = [date(year, 12, 31) for year in years]
    for format in "%d/%m/%y", "%d-%b-%y":
        cells = [day.strftime(format) for day in days]
        np.testing.assert_array_equal(read(cells), read(days))
        np.testing.assert_array_equal(read(cells[:1], fit=days), read(days[:1]))


DAYS = [date(2023, 2, 27) + timedelta(3 * i) for i in range(8)]
SERIALS = [44984 + 3 * i for i in range(8)]


@pytest.mark.parametrize(
    "cells",
    [
        SERIALS,
        [*map(str, SERIALS[:4]), *map(str, DAYS[4:])],
        [int(f"{day:%Y%m%d}") for day in DAYS],
        [int(f"{day:%d%m%Y}") for day in DAYS],
        [f"{day:%m%d%Y}" for day in DAYS],
        [86_400 * (serial - 25_569) for serial in SERIALS],
        [86_400_000 * (serial - 25_569) for serial in SERIALS],
    ],
)
def test_dates_that_are_saved_as_numbers(cells):
    np.testing.assert_allclose(read(cells, fit=DAYS), read(DAYS), rtol=1e-12)
    np.testing.assert_allclose(read(cells, name="Start date"), read(DAYS), rtol=1e-12)


def test_amounts_that_looked_like_serial_numbers_may_grow_and_shrink():
    amounts = np.array([0, 950, 2024, 45_000, 250_000])
    for cells in amounts, [f"${own:,}" for own in amounts]:
        np.testing.assert_allclose(np.diff(read(cells, fit=SERIALS)), np.diff(amounts) / 365.2425)


@pytest.mark.parametrize("format", ["%d-%b", "%B %d"])
def test_days_without_a_year_keep_their_order(format):
    days = [date(2000, 1, 1) + timedelta(11 * i) for i in range(30)]
    np.testing.assert_array_equal(read([day.strftime(format) for day in days]), read(days))


def test_a_fit_that_took_serial_numbers_as_counts_takes_dates():
    for cells in DAYS, [f"{day:%d/%m/%Y}" for day in DAYS]:
        np.testing.assert_array_equal(read(cells, "count", fit=SERIALS), SERIALS)


@pytest.mark.parametrize(
    ("fit", "cells", "expected"),
    [
        ([640, 7100, 8500], ["7.250"], [7250]),
        ([640, 7100, 8500], ["7,250"], [7250]),
        ([0.5, 2.5], ["1,250"], [1.25]),
        ([0, 3, 9], ["2.333"], [2.333]),
        ([0.2, 0.6], ["35%"], [0.35]),
        ([2.5, 4.0], ["3 kg"], [3]),
        (["2.5 kg", "4 kg"], ["800 g"], [0.8]),
        (["900", "1.5k"], ["2m"], [2e6]),
        (["20 min", "45 min"], ["1h 30m"], [90]),
        (["20 min", "45 min"], [timedelta(hours=1)], [60]),
        ([timedelta(minutes=3), timedelta(minutes=9)], ["4:30"], [270]),
        ([time(8), time(17)], ["4:30 PM"], [59400]),
        (DAYS, ["31-12-69 12:00:00"], [1970 + 36524.5 / 365.2425]),
        ([True, False], ["WAHR", "FALSCH"], [1, 0]),
        ([0, 1, 1], ["TRUE", "false"], [1, 0]),
        ([True, False], ["yes", "0", None], [1, 0, np.nan]),
    ],
)
def test_new_cells_are_read_as_the_fit_meant_them(fit, cells, expected):
    np.testing.assert_allclose(read(cells, fit=fit), expected)


@pytest.mark.parametrize(
    ("cells", "cause", "kind", "first"),
    [
        (["1.250", "3.500", "7.125", "2.750", "9.375", "4"], "ambiguous", "real:1.234,5", 1250),
        ([f"24-01-{i:02}" for i in range(1, 20)], "ambiguous", "date:%y-%m-%d", 2023.99974),
        (["12:30", "1:02:03"], "ambiguous: '12:30'", "real:m:ss", 750),
        (["50", *(f"{i}%" for i in range(30))], "holds '50', first in row 0", "real", np.nan),
        (["70.5 °F", *(f"{i}.5 °C" for i in range(20))], "in °c", "real", np.nan),
    ],
)
def test_two_readings_get_a_message(cells, cause, kind, first):
    with pytest.raises(ValueError, match=cause):
        read(cells)
    np.testing.assert_allclose(read(cells, kind)[0], first)


PIECES = [*"01.,-/:e%$()khTQW½٣[] ", "12", "2024", "9" * 21, "pm", "Mar"]


@quick
@given(
    st.lists(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), min_size=1, max_size=4),
    st.sampled_from([None, "real", "date", "category", "vector"]),
)
def test_any_cells_are_read_or_refused_in_words(cells, kind):
    try:
        assert len(read(cells, kind)) == len(cells)
    except ValueError as error:
        assert "'x'" in str(error)


def test_periods_and_time_zones_of_pandas():
    stamps = pd.date_range("2021-01-01", periods=4, freq="QS")
    expected = read(stamps.to_pydatetime().tolist())
    for cells in stamps.to_period("Q"), stamps.tz_localize("UTC").tz_convert("Asia/Tokyo"):
        frame = pd.DataFrame({"x": cells})
        np.testing.assert_array_equal(fit_columns(frame, {}).encode(frame)[:, 0], expected)
