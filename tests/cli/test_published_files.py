"""Files laid out as their publishers save them."""

import numpy as np

RANDOM = np.random.default_rng(0)


def test_a_weather_station_export_trains_as_it_is(cli):
    """NREL's TMY3: a station line above the header, units in the names, hours to 24:00, and flags."""
    lines = [
        '700000,"SOME FIELD, INT",NC,-5.0,36.100,-79.950,273',
        "Date (MM/DD/YYYY),Time (HH:MM),GHI (W/m^2),GHI source,Dry-bulb (C),Dry-bulb source,Wdir (degrees),Alb source",
    ]
    for hour in range(96):
        light, warmth, direction = RANDOM.integers(0, 37, 3)
        flags = RANDOM.choice(["1", "?"]), RANDOM.choice(["A", "E"])
        when = f"01/{hour // 24 + 1:02}/1988,{hour % 24 + 1:02}:00"
        lines.append(f"{when},{light},{flags[0]},{warmth}.5,{flags[1]},{10 * direction},?")
    messages = cli.fit("\r\n".join(lines), "--target wdir_(degrees) --space angles --unit deg --dates time_(hh:mm)")
    assert "read 96 rows" in messages and "left out `Date (MM/DD/YYYY)`" in messages
    assert cli.predict()["Wdir (degrees)"].between(0, 360).sum() == 96


def test_a_central_bank_export_trains_as_it_is(cli):
    """The ECB's history file: N/A for a missing rate, dead currencies, and a comma at the end of each line."""
    lines = ["Date,USD,JPY,CYP,BGN,"]
    for day in range(28, 0, -1):
        dollar, yen = RANDOM.uniform([1.0, 150], [1.2, 180])
        lines.append(f"2026-02-{day:02},{dollar:.4f},{yen:.2f},N/A,{'N/A' if day > 9 else 1.9558},")
    messages = cli.fit("\n".join(lines), "--target USD --space euclidean")
    assert "read 28 rows" in messages and "left out `CYP`" in messages
    assert cli.predict()["USD"].between(0.8, 1.4).sum() == 28


def test_a_table_with_no_header_is_refused_with_the_cure(cli):
    """The Top8000 rotamer tables: a label, angles, and NULL where one is absent."""
    lines = [f"1abc A {index} PRO B<9.7,-70.5,150.25,{index}.5,NULL,0.1" for index in range(30)]
    cli.refuses("\n".join(lines), "--target chi1 --space angles --unit deg", "no header", "names its 6 columns")
