import json

import pytest

import wildfo
from wildfo.records import OUT_OF_RANGE, Deployment, Location
from wildfo.survey.ranges import read_ranges


def ring(west, south, east, north):
    return [[west, south], [east, south], [east, north], [west, north], [west, south]]


def feature(*rings, kind="Polygon", **properties):
    return {"type": "Feature", "properties": properties, "geometry": {"type": kind, "coordinates": list(rings)}}


def save(path, *features):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


HOLED = feature(ring(0, 0, 20, 20), ring(5, 5, 15, 15))
JUMPING = feature(ring(170, -10, -170, 10), ring(-178, -2, -174, 2))
CUT = feature([ring(170, -10, 180, 10)], [ring(-180, -10, -170, 10)], kind="MultiPolygon")
BOTH_SPELLINGS = feature([[170, 0], [180, 0], [-180, 0], [-170, 0], [-170, 9], [-180, 9], [180, 9], [170, 9], [170, 0]])
ARCTIC = feature([[-120, 70], [0, 70], [120, 70], [-120, 70]])


@pytest.mark.parametrize(
    ("shape", "latitude", "longitude", "margin_km", "reached"),
    [
        (HOLED, 2, 10, 0, True),
        (HOLED, 10, 10, 500, False),
        (HOLED, 6, 10, 115, True),
        (HOLED, -1, 10, 110, False),
        (HOLED, -1, 10, 112, True),
        # At 60 degrees north a degree of longitude is 55.6 km.
        (feature(ring(0, 50, 10, 70)), 60, 11, 57, True),
        (feature(ring(0, 50, 10, 70)), 60, 11, 54, False),
        *[(shape, 5, lon, 0, True) for shape in (JUMPING, CUT, BOTH_SPELLINGS) for lon in (175, 180, -180, -175)],
        *[(shape, 5, 0, 50, False) for shape in (JUMPING, CUT, BOTH_SPELLINGS)],
        (JUMPING, 0, -176, 50, False),
        (feature(ring(170, -10, -170, 10)[::-1]), 0, 179, 0, True),
        (feature(ring(170, -10, 190, 10)), 0, -175, 0, True),
        (feature(ring(170, -10, 180, 10)), 0, -179.7, 50, True),
        (feature(ring(-180, -10, 180, 10)), 0, 0, 0, True),
        (feature(ring(-100, -10, 100, 10)), 0, 0, 0, True),
        (feature(ring(-100, -10, 100, 10)), 0, 180, 0, False),
        (ARCTIC, 80, 170, 0, True),
        (ARCTIC, 60, 170, 50, False),
    ],
)
def test_margins_holes_and_the_antimeridian(tmp_path, shape, latitude, longitude, margin_km, reached):
    ranges, _ = read_ranges(save(tmp_path / "fox.geojson", shape), {"fox"})
    assert ranges["fox"].reaches(Location(latitude, longitude), margin_km) is reached


def test_species_are_named_by_property_or_by_file(tmp_path):
    square = ring(0, 0, 1, 1)
    save(tmp_path / "Red_Fox.GeoJSON", feature(square, name="Northern population"))
    save(tmp_path / "deer.json", feature(square, SCI_NAME="Sus scrofa", Species="boar"))
    ranges, _ = read_ranges(tmp_path, {"red fox", "sus scrofa", "boar", "deer"})
    assert ranges.keys() == {"red fox", "sus scrofa", "boar"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "Expecting value"),
        ("[" * 100_000, "recursion"),
        ("[]", "expected a FeatureCollection"),
        ('{"type": "Polygon"}', "'coordinates' is missing"),
        ('{"type": "Point", "coordinates": [1, 2]}', "not a Point"),
        (json.dumps(feature(ring(500_000, 6e6, 600_000, 7e6))), "WGS 84"),
    ],
    ids=range(6),
)
def test_bad_files_are_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "fox.geojson").write_text(text)
    with pytest.raises(wildfo.WildfoError, match=cause):
        read_ranges(tmp_path / "fox.geojson", {"fox"})


def test_only_a_known_species_at_a_known_place_changes(stored, image, boxes_of, cli, tmp_path):
    found = ["fox", "deer"]
    dataset = stored(
        [
            image(0, found, site="inside", location=Location(5, 5)),
            image(0, found, site="outside", location=Location(40, 5)),
            image(0, found, site="by deployment"),
            image(0, found, site="unknown"),
            image(0, found, site="zeros", location=Location(0, 0)),
        ],
        [Deployment("by deployment", location=Location(-40, 5))],
    )
    before = boxes_of(dataset)
    path = save(tmp_path / "iucn.geojson", feature(ring(2, 2, 10, 10), sci_name="Vulpes vulpes"))
    assert "named Vulpes vulpes" in cli("ranges", dataset.name, path)
    assert boxes_of(dataset) == before

    result = cli("ranges", dataset.name, path, "--name", "Fox=vulpes vulpes", "--json")
    assert [each["site"] for each in result["outside"]] == ["by deployment", "outside"]
    assert (result["without_range"], result["unlocated_images"]) == (["deer"], 2)
    assert [fox.suppressed for fox, _ in boxes_of(dataset)] == [(), (OUT_OF_RANGE,), (OUT_OF_RANGE,), (), ()]

    for _ in range(2):
        wildfo.apply_ranges(dataset, path, weight=0.5, names={"fox": "Vulpes vulpes"})
        fox = boxes_of(dataset)[1][0]
        assert (fox.suppressed, fox.confidence, fox.raw_confidence) == ((), 0.45, 0.9)
    assert "Restored 2 boxes" in cli("ranges", dataset.name, "--undo")
    assert boxes_of(dataset) == before
    cli("ranges", dataset.name, status=2)
