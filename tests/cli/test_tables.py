"""Files as people save them give the same result as clean ones, or a message that names the cause."""

import resource

import numpy as np
import pandas as pd
import pytest

CLEAN = 'speed,air pressure,site\n-1.5,1234.5,Málaga\n0.25,2500,"north, east"\n,1800.5,hill\n'
SAME = {
    "byte-order mark, CRLF, no last line end": "\ufeff" + CLEAN.replace("\n", "\r\n").strip(),
    "UTF-16 with tabs and CR": CLEAN.replace(",", "\t").replace("\t ", ", ").replace("\n", "\r").encode("utf-16"),
    "semicolons, decimal commas, thousands": (
        "speed;air pressure;site\n-1,5;1.234,5;Málaga\n0,25;2\u00a0500;north, east\n#N/A;1.800,5;hill\n"
    ),
    "titles, blank rows, trailing separators": (
        "Winds of 2024,,,\nStation,7\n\n" + CLEAN.replace("\n", ",\n").replace("ga,\n", "ga,\n\n  \n") + ",,,\n\n"
    ),
    "other order, case, spaces and columns": (
        'note, SITE ,Air_Pressure, Speed\n"a\nb", Málaga , "1234.5", −1.5\n,,,\n'
        ',"north, east","2,500",2.5e-1\nc,hill,1800.5,null\n'
    ),
    "the model's own missing value": CLEAN.replace("\n,", "\n-999.0,"),
    "accents stored apart": CLEAN.replace("á", "a\u0301"),
}


@pytest.fixture(scope="module")
def expected():
    return {}


@pytest.mark.parametrize("form", SAME)
def test_ordinary_files_give_the_clean_result(wind, expected, form):
    if not expected:
        expected["out"] = wind.succeeds("predict wind.safetensors -", input=CLEAN.encode())[0]
        assert len(set(expected["out"].splitlines())) == 4
    wind.write("data.csv", SAME[form])
    assert wind.succeeds("predict wind.safetensors data.csv")[0] == expected["out"]


REFUSED = {
    "stray word": (CLEAN.replace("\n", "\r\n\r\n").replace("0.25", "calm"), "data.csv, line 5, column `speed`", "calm"),
    "infinity": (CLEAN.replace("0.25", "inf"), "line 3", "finite"),
    "mistyped name": (CLEAN.replace("speed", "sped"), "no column `speed`", "did you mean `sped`"),
    "duplicate name": ("speed,air pressure,site,Speed\n1,2,hill,3\n", "columns 1 and 4", "duplicate"),
    "long row": (CLEAN.replace('"', ""), "line 3", "expected 3 cells", "got 4"),
    "open quote": (CLEAN.replace('east"', "east"), "line 3", "never closed"),
    "thousands or a fraction": ('speed,air pressure,site\n1,"1,234",hill\n', "line 2", "--decimal"),
    "two decimal marks": ("speed;air pressure;site\n1,5;1;a\n2,5;1;a\n3.5;1;a\n", "line 4", "decimal mark"),
    "totals": ("site,speed,air pressure\na,1,1\nb,1,1\nTotal,2,2\n", "line 4", "total"),
    "units": (CLEAN.replace("site\n", "site\n-,-,\n"), "line 2", "units"),
    "another encoding": (CLEAN.encode("cp1252"), "line 2", "UTF-8"),
    "no header": ("1.5,1200,hill\n2.5,1300,hill\n", "no header"),
    "no rows": ("speed,air pressure,site\n\n", "no rows"),
    "nothing": ("", "empty"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_faulty_files_name_the_cause(wind, fault):
    content, *phrases = REFUSED[fault]
    wind.write("data.csv", content)
    wind.fails("predict wind.safetensors data.csv", *phrases)


def test_options_settle_what_a_file_cannot_say(wind):
    wind.write("unclear.csv", 'speed,air pressure,site\n1,"1,234",Málaga\n'.encode("cp1252"))
    wind.write("plain.csv", "speed,air pressure,site\n1,1234,Málaga\n")
    settled = wind.predict("wind.safetensors unclear.csv --decimal point --encoding windows-1252")
    assert settled.equals(wind.predict("wind.safetensors plain.csv"))


def test_a_row_with_every_feature_missing_keeps_its_place(wind):
    wind.write("bare.csv", "speed,air pressure,site\n,,\n1,1500,hill\n,,\n,,\n2,1500,hill\n")
    wind.write("spelt.csv", (wind.folder / "bare.csv").read_text().replace(",,", "NA,NA,NA"))
    bare = wind.predict("wind.safetensors bare.csv")
    assert len(bare) == 5 and bare.equals(wind.predict("wind.safetensors spelt.csv"))


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


PAST_LIMITS = {
    "columns": (lambda: ",".join(f"c{i}" for i in range(50_001)) + "\n" + "1," * 50_000 + "1\n", "limit of 50000"),
    "cell": (lambda: CLEAN + "1,2," + "x" * (2**20 + 1) + "\n", "limit of 1 MiB"),
    "separators": (lambda: "," * 30_000_000, "limit of 8 MiB"),
    "quote": (lambda: CLEAN + '1,2,"' + "1,2,a\n" * 5_000_000, "limit of 8 MiB"),
}


@pytest.mark.parametrize("limit", PAST_LIMITS)
def test_limits_refuse_under_a_cap_on_memory_and_time(wind, limit):
    content, phrase = PAST_LIMITS[limit]
    wind.fails("predict wind.safetensors -", phrase, input=content().encode(), preexec_fn=capped)


ANGLE = "--target dir --space angles --unit deg"


def test_fit_says_what_it_left_out(cli, winds):
    table = winds.assign(id=[f"row-{i}" for i in range(400)], day="31/01/2024", blank=np.nan)
    table.loc[[3, 7], "dir"] = np.nan
    table.loc[20, ["speed", "site"]] = [-9999, "Hill"]
    messages = cli.fit(table.to_csv(), ANGLE)
    for phrase in [
        "read 398 rows",
        "skipped 2 rows",
        "line 5",
        "column 1, which has no name",
        "`day`",
        "`blank`",
        "`id`",
    ]:
        assert phrase in messages
    assert "--missing -9999" in messages and "both `hill` and `Hill`" in messages
    cli.write("data.csv", winds[["site", "speed", "air pressure"]])
    assert len(cli.predict("m.safetensors data.csv")) == 400


def test_one_stray_word_does_not_make_categories(cli, winds):
    table = winds.astype({"speed": object})
    table.loc[350, "speed"] = "calm"
    cli.refuses(table, ANGLE, "line 352", "`speed`", "`calm`")


def test_numbers_with_units_do_not_become_categories(cli, winds):
    cli.refuses(winds.assign(speed=winds["speed"].astype(str) + " m/s"), ANGLE, "line 2", "`speed`", "m/s")


def test_dates_give_the_time_of_day_but_are_never_guessed(cli):
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.random.default_rng(0).integers(0, 500_000, 400), "min")
    table = pd.DataFrame({"when": times, "dir": 15 * times.hour + times.minute / 4})
    cli.fit(table, f"{ANGLE} --dates when", steps=300)
    assert ((cli.predict()["dir"] - table["dir"] + 180) % 360 - 180).abs().mean() < 15
    cli.refuses(table.assign(when=times.strftime("%d/%m/%Y")), f"{ANGLE} --dates when", "line 2", "never guessed")
