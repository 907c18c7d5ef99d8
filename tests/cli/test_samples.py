"""`pattn transport`, `pattn compare` and `pattn paper rates`.

The false-alarm rate takes a thousand runs, so its test is in src/transport/compare.rs.
"""

import io
import json
from xml.etree import ElementTree

import numpy as np
import ot
import pandas as pd
import pytest
import shapely

import pattn

DEPOTS = pd.DataFrame({"name": list("abcd"), "x": [1, 9, 2, 7.5], "size": [1, 2, 3, 4], "y": [1, 2, 8, 6.25]})


def table(text):
    return pd.read_csv(io.StringIO(text))


def test_fit_and_sample(cli):
    cli.write("depots.csv", DEPOTS)
    _, messages = cli.succeeds("transport fit depots.csv --mass Size --out map.safetensors")
    assert "4 points with the coordinates x, y" in messages and "converged" in messages
    first, second = (cli.succeeds("transport sample map.safetensors --count 20000 --seed 4")[0] for _ in range(2))
    shares = table(first).value_counts(normalize=True)
    assert first == second
    assert [shares[x, y] for x, y in zip(DEPOTS.x, DEPOTS.y, strict=True)] == pytest.approx(
        [0.1, 0.2, 0.3, 0.4], abs=0.02
    )
    assert pattn.Transport.load(cli.folder / "map.safetensors").mass_.tolist() == pytest.approx([0.1, 0.2, 0.3, 0.4])


def test_a_region_splits_into_cells_of_equal_area(cli):
    county = shapely.box(0, 0, 10, 10) - shapely.box(3, 3, 11, 5)
    places = pd.DataFrame(np.random.default_rng(0).uniform(0, 10, (40_000, 2)), columns=["y", "x"])
    places = places[shapely.contains_xy(county, places.x, places.y)]
    for name, content in [("depots.csv", DEPOTS), ("county.geojson", shapely.to_geojson(county)), ("x.csv", places)]:
        cli.write(name, content)
    cli.succeeds("transport fit depots.csv --columns x,y --source county.geojson --out map.safetensors")
    found = table(cli.succeeds("transport assign map.safetensors x.csv")[0])
    assert np.bincount(found["index"]) / len(places) == pytest.approx([0.25] * 4, abs=0.015)
    assert (found[["x", "y"]].to_numpy() == DEPOTS[["x", "y"]].to_numpy()[found["index"]]).all()
    cli.fails("transport sample map.safetensors --count 1", "transport assign")


def test_a_map_from_python(cli):
    transport = pattn.Transport(DEPOTS[["x", "y"]].to_numpy()).fit()
    transport.save(cli.folder / "map.safetensors")
    found = table(cli.succeeds("transport assign map.safetensors - --columns a,b", input=b"b;a\n0,5;-2\n1;3\n")[0])
    assert list(found) == ["index", "x1", "x2"]
    assert found["index"].tolist() == transport.assign([[-2, 0.5], [3, 1]]).tolist()


def test_transport_refuses_bad_input(cli):
    cli.write("depots.csv", DEPOTS.assign(size=[1, 2, -3, 4]))
    cli.write("gap.csv", "x,y\n1,2\n3,\n")
    cli.fails("transport fit depots.csv --mass size --out m.safetensors", "line 4", "at least 0")
    cli.fails("transport fit depots.csv --mass name --out m.safetensors", "--mass expected a column of numbers")
    cli.fails("transport fit depots.csv --source gauss --out m.safetensors", "--source expected normal")
    cli.fails("transport fit depots.csv --out depots.csv", "would replace")
    cli.fails("transport sample depots.csv --count 1", "not a pattn transport map")
    cli.succeeds("transport fit depots.csv --columns x,y --out m.safetensors")
    cli.fails("transport assign m.safetensors gap.csv", "line 3", "missing")


def compare(cli, first, second, options=""):
    cli.write("a.csv", pd.DataFrame(first).add_prefix("c"))
    cli.write("b.csv", pd.DataFrame(second).add_prefix("c").iloc[:, ::-1])
    return json.loads(cli.succeeds(f"compare a.csv b.csv --json {options}")[0])


def test_compare_finds_a_difference(cli):
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(150, 2)), rng.normal(size=(120, 2)) * [1, 3]
    found = compare(cli, first, second)
    assert found["wasserstein_1"] == pytest.approx(ot.emd2([], [], ot.dist(first, second, "euclidean")))
    assert found["wasserstein_2"] == pytest.approx(ot.emd2([], [], ot.dist(first, second)) ** 0.5)
    assert found["p_value"] == 0.001
    assert "p_value        0.001" in cli.succeeds("compare a.csv b.csv")[0]
    assert compare(cli, first, first)["p_value"] == 1


def test_compare_on_the_circle(cli):
    found = compare(cli, [350, 355], [5, 10], "--space angles --unit deg --kernel energy")
    assert found["wasserstein_1"] == pytest.approx(15)
    # Of the six ways to split four points in two, this one and its mirror image are the most extreme.
    assert found["p_value"] == pytest.approx(1 / 3, abs=0.05)


def test_the_square_goes_as_in_the_paper(cli):
    """The default run, with its two repeats."""
    lines = cli.succeeds("paper square --out square.svg")[0].splitlines()
    cells = {line[:22].strip(): line[22:].split() for line in lines[2:] if line}
    error, distance = ({name: float(row[place]) for name, row in cells.items()} for place in (0, 4))
    assert cells["MLP"][3] == "4.35e-4" and distance["MLP"] > 1e-4
    assert max(distance["Transformer"], distance["P-Transformer"]) < 1e-15 and distance["pattn"] == 0
    assert error["pattn"] < error["MLP"] / 2 < error["P-Transformer"]
    assert len(ElementTree.parse(cli.folder / "square.svg").findall(".//{*}circle")) == 256 * 4 + 4 * 100


def test_the_rates_are_the_predicted_ones(cli):
    rates = pd.read_csv(io.StringIO(cli.succeeds("paper rates --repeats 10 --out rates.svg")[0]), sep=r"\s+")
    logs = np.log(2.0 ** np.arange(5, 12))
    planar = np.polyfit(logs, np.log(logs) - logs / 2, 1)[0]
    assert rates["predicted_slope"].tolist() == pytest.approx([-0.5, planar, -0.2, -0.5, -0.5], abs=0.001)
    # In the plane the theorem's bound is not tight: the rate is √(log n / n) (Ajtai, Komlós and Tusnády 1984).
    tight = np.polyfit(logs, (np.log(logs) - logs) / 2, 1)[0]
    assert rates["fitted_slope"].tolist() == pytest.approx([-0.5, tight, -0.2, -0.5, -0.5], abs=0.05)
    assert len(ElementTree.parse(cli.folder / "rates.svg").findall(".//{*}circle")) == 35


@pytest.mark.parametrize("spell", ["({})".format, "{}-".format, "{} ms".format])
def test_a_column_of_dressed_up_numbers_is_not_left_out(cli, spell):
    cells = [spell(i % 3 + 0.5) if i % 4 else "2.5" for i in range(40)]
    cli.write("a.csv", "x,y\n" + "".join(f"{i},{cell}\n" for i, cell in enumerate(cells)))
    cli.fails("compare a.csv a.csv", "line 3, column `y`: expected a number")
