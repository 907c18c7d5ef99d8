"""GeoJSON regions, against shapely."""

import json
import pickle

import numpy as np
import pytest
import shapely
import torch
from scipy import spatial
from shapely.geometry import mapping

from pattn import sets


def directions(places):
    longitude, latitude = np.radians(places).T
    return np.stack([np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)], 1)


def places(unit):
    x, y, z = np.asarray(unit, dtype=float).T
    return np.degrees(np.stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))], 1))


def random_polygons(rng):
    """Spiky stars with holes, which may overlap one another and reach past the date line."""

    def star(centre, size):
        angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(4, 30)))
        spokes = size * rng.uniform(0.05, 1, (len(angles), 1)) * np.stack([np.cos(angles), np.sin(angles)], 1)
        return shapely.Polygon(centre + spokes).buffer(0)

    centres = rng.uniform([-180, -55], [200, 55], (rng.integers(1, 6), 2))
    sizes = 10 ** rng.uniform(-1, 1.5, len(centres))
    stars = [star(centre, size) - star(centre, size / 4) for centre, size in zip(centres, sizes, strict=True)]
    return [*stars, star(centres[0], sizes[0] / 2)]


def collection(polygons):
    features = [{"type": "Feature", "properties": {}, "geometry": mapping(polygon)} for polygon in polygons]
    return {"type": "FeatureCollection", "features": features}


def inside(polygons, found):
    turns = [found + [turn, 0] for turn in (0, 360, -360)]
    return np.any([shapely.contains_xy(polygon, *place.T) for polygon in polygons for place in turns], 0)


def queries(rng, polygons):
    """Anywhere, on the vertices, and around them."""
    vertices = shapely.get_coordinates(polygons)
    near = vertices + rng.normal(size=vertices.shape) * 10.0 ** rng.integers(-7, 1, (len(vertices), 1))
    return np.vstack([rng.uniform([-180, -90], [180, 90], (100, 2)), near, vertices]), len(vertices)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("seed", range(12))
def test_what_is_printed_lies_inside(seed, dtype):
    rng = np.random.default_rng(seed)
    polygons = random_polygons(rng)
    asked, _ = queries(rng, polygons)
    for space, into, back in [("sphere", directions, places), ("euclidean", np.array, np.array)]:
        region, x = sets.Region(collection(polygons), space), torch.tensor(into(asked), dtype=dtype)
        found = back(
            torch.cat([region.project(x), region.particles(200, seed, dtype), region.sample(50, dtype)]).numpy()
        )
        write = (lambda y: str(np.float32(y))) if dtype == torch.float32 else "{:.12g}".format
        assert inside(polygons, np.vectorize(lambda y, write=write: float(write(y)))(found)).all()


@pytest.mark.parametrize("seed", range(12))
def test_membership_and_distance(seed):
    rng = np.random.default_rng(seed)
    polygons = random_polygons(rng)
    (asked, on_edges), union = queries(rng, polygons), shapely.union_all(polygons)
    plane, globe = sets.Region(collection(polygons), "euclidean"), sets.Region(collection(polygons))
    expected = shapely.distance(union, shapely.points(asked))
    np.testing.assert_allclose(plane.distance(asked), expected, atol=1e-12)
    np.testing.assert_allclose(np.linalg.norm(plane.project(asked).numpy() - asked, axis=1), expected, atol=1e-4)

    clear = shapely.distance(shapely.union_all(shapely.boundary(polygons)), shapely.points(asked)) > 1e-7
    assert (globe.contains(directions(asked)).numpy() == inside(polygons, asked))[clear].all()
    assert globe.contains(directions(asked[-on_edges:])).all()
    outline = shapely.get_coordinates(shapely.segmentize(union.boundary, 0.01))
    chords, _ = spatial.KDTree(directions(outline)).query(directions(asked))
    excess = 2 * np.arcsin(chords / 2) * ~inside(polygons, asked) - globe.distance(directions(asked)).numpy()
    assert excess.min() > -1e-10 and excess.max() < np.radians(0.0051)


def test_particles_follow_area_on_the_sphere():
    north, south = shapely.box(0, 60, 40, 90), shapely.box(100, -10, 140, 0)
    latitudes = places(sets.Region(shapely.MultiPolygon([north, south])).particles(2000))[:, 1]
    areas = 1 - np.sin(np.radians(60)), np.sin(np.radians(10))
    assert np.mean(latitudes > 0) == pytest.approx(areas[0] / sum(areas), abs=0.01)


@pytest.mark.parametrize(
    "fiji",
    [
        shapely.MultiPolygon([shapely.box(170, -20, 180, -10), shapely.box(-180, -20, -170, -10)]),
        shapely.box(170, -20, 190, -10),
        shapely.box(-190, -20, -170, -10),
    ],
)
def test_the_date_line(fiji):
    region = pickle.loads(pickle.dumps(sets.Region(fiji)))
    asked = directions([[175, -15], [180, -15], [-175, -15], [0, -15], [180, -8]])
    assert region.contains(asked).tolist() == [True, True, True, False, False]
    assert np.degrees(region.distance(asked)[4].item()) == pytest.approx(2)
    assert np.mean(places(region.particles(500))[:, 0] > 0) == pytest.approx(0.5, abs=0.02)
    assert inside([fiji], places(region.project(asked))).all()


def test_a_polar_cap():
    cap = shapely.box(-180, -90, 180, -70)
    asked = directions([[0, -90], [33, -80], [180, -75], [12, 0], [0, 90]])
    assert np.degrees(sets.Region(cap).distance(asked).numpy()) == pytest.approx([0, 0, 0, 70, 160], abs=1e-9)
    assert inside([cap], places(sets.Region(cap).project(asked))).all()


def test_geojson_as_programs_write_it(tmp_path):
    open_ring_with_heights = {"type": "Polygon", "coordinates": [[[0, 0, 5], [0, 4, 5], [4, 4, 5], [4, 0, 5]]]}
    features = [
        {"type": "Feature", "id": 1, "properties": None, "geometry": None},
        {"type": "Feature", "geometry": {"type": "GeometryCollection", "geometries": [open_ring_with_heights]}},
        {"type": "Feature", "properties": {"type": "Málaga"}, "geometry": {"type": "Polygon", "coordinates": []}},
    ]
    text = json.dumps({"features": features, "crs": {"type": "name"}, "type": "FeatureCollection"}, ensure_ascii=False)
    (tmp_path / "region.geojson").write_text(text, "utf-8-sig")
    assert sets.Region(tmp_path / "region.geojson", "euclidean").distance([[1, 1], [7, 8]]).tolist() == [0, 5]


def polygon(*vertices):
    return json.dumps({"type": "Polygon", "coordinates": [vertices]})


FAULTS = {
    "either way round .* split the polygon": lambda: polygon([170, 0], [-170, 0], [-170, 9], [170, 9]),
    r"expected \[longitude, latitude\] in degrees": lambda: polygon([30, 120], [31, 120], [31, 121]),
    "at least 3 vertices, got 2": lambda: polygon([0, 0], [1, 1]),
    "the region is empty": lambda: polygon([0, 0], [1, 1], [2, 2], [0, 0]),
    "empty: expected a polygon": lambda: json.dumps(collection([])),
    'member 2 .* got a "Point"': lambda: json.dumps(collection([shapely.box(0, 0, 1, 1), shapely.Point(0, 0)])),
    "expected a list of rings": lambda: '{"type": "Polygon", "coordinates": [[0, 0], [1, 1], [0, 1]]}',
    "`type` expected box, ball": lambda: '{"type": "Topology"}',
    "unknown field `radus`": lambda: '{"type": "ball", "center": [0], "radus": 1}',
    "expected JSON": lambda: "latitude,longitude\n1,2\n",
    "nested at most 16 deep": lambda: '{"type": "GeometryCollection", "geometries": [' * 10**4 + "]}" * 10**4,
    "Polygon expected a list": lambda: '{"type": "Polygon", "coordinates": ' + "[" * 10**6 + "]" * 10**6 + "}",
    "at most 2000000 vertices": lambda: '{"type": "Polygon", "coordinates": [[' + "[0,0]," * 2**21 + "[0,0]]]}",
    "degrees long": lambda: polygon(*[[170 * (i % 2), i / 1000] for i in range(30_000)]),
    "at most 64 MiB": lambda: " " * 2**26 + polygon([0, 0], [1, 0], [0, 1]),
}


@pytest.mark.parametrize("message", FAULTS)
def test_bad_files_name_the_cause(tmp_path, message):
    (tmp_path / "bad.geojson").write_text(FAULTS[message]())
    with pytest.raises(RuntimeError, match=f"bad.geojson: .*{message}"):
        sets.Region(tmp_path / "bad.geojson")
