"""MegaDetector, SpeciesNet, Wildlife Insights and Camtrap DP, on files made here."""

from datetime import datetime, timedelta

import pytest

from wildfo.errors import WildfoError
from wildfo.records import REPEAT, Prediction

BOX = [0.1, 0.2, 0.3, 0.4]


def megadetector(images, **rest):
    return {"images": images, "detection_categories": {"1": "animal", "2": "person"}, **rest}


def found(category="1", conf=0.9, **more):
    return {"category": category, "conf": conf, "bbox": BOX, **more}


def test_megadetector(put, load):
    detections = [
        found(classifications=[["1", 0.1], ["0", 0.8]]),
        found(classifications=[["0", 0.3]]),
        found("2", classifications=[["0", 0.9]]),
        found(conf=-0.7),
        found("0"),
    ]
    images = [
        {"file": "D:\\a\\1.jpg", "detections": detections, "failure": None},
        {"file": "D:\\a\\2.jpg", "detections": []},
        {"file": "D:\\a\\3.jpg", "detections": [], "failure": "Failure image access"},
    ]
    info = {"format_version": 1.3, "detector": "C:\\models\\md_v5a.0.0.pt"}
    source = load(put("md.json", megadetector(images, info=info, classification_categories={"0": "fox", "1": "elk"})))
    assert list(source.images) == ["D:/a/1.jpg", "D:/a/2.jpg", "D:/a/3.jpg"]
    seen, empty, failed = (record.runs["md_v5a_0_0"] for record in source.images.values())
    assert [box.label for box in seen.boxes] == ["fox", "animal", "person", "animal"]
    assert (seen.boxes[3].confidence, seen.boxes[3].suppressed) == (0.7, (REPEAT,))
    assert (empty, failed) == (Prediction(), Prediction(error="Failure image access"))
    assert source.attach and source.runs[0].threshold == 0.2


def test_categories_go_by_name(put, load):
    images = [{"file": "a.jpg", "max_detection_conf": "", "detections": [found(0), found(1)]}]
    content = megadetector(images, detection_categories={"0": "animal", "1": "person"})
    boxes = load(put("pw.json", content), run="pw").images["a.jpg"].runs["pw"].boxes
    assert [box.label for box in boxes] == ["animal", "person"]


def test_a_clip_gives_a_record_per_processed_frame(put):
    from wildfo.formats import registry

    clip = {"file": "a.mp4", "frame_rate": 20, "frames_processed": [0, 10], "detections": [found(frame_number=10)]}
    records = registry.read(put("md.json", megadetector([clip])), "megadetector").images
    assert [(each.clip_time, len(each.runs["megadetector"].boxes)) for each in records] == [(0, 0), (0.5, 1)]


def test_speciesnet(put, load):
    animal, human = {"label": "animal", "conf": 0.9, "bbox": BOX}, {"label": "human", "conf": 0.8, "bbox": BOX}
    raw = {"classes": ["id;aves;;;;;emu"], "scores": [0.9]}
    predictions = [
        {"filepath": "1.jpg", "detections": [animal, human], "classifications": raw, "prediction": "id;aves;;;;;bird"},
        {"filepath": "2.jpg", "detections": [animal], "prediction": "id;;;;;;blank"},
        {"filepath": "3.jpg", "detections": [], "failures": ["GEOLOCATION"]},
        {"filepath": "4.jpg", "failures": ["DETECTOR"], "prediction": "id;;;;;;no cv result"},
    ]
    results = [each.runs["speciesnet"] for each in load(put("out.json", {"predictions": predictions})).images.values()]
    assert [[box.label for box in each.boxes] for each in results] == [["bird", "person"], ["animal"], [], []]
    assert [each.error for each in results] == [None, None, None, "failed in: detector"]


INSIGHTS = "deployment_id,image_id,sequence_id,filename,location,is_blank,identified_by,wi_taxon_id,common_name\n"


def test_wildlife_insights(put, load, tmp_path):
    put("deployments.csv", "deployment_id,placename,longitude,latitude\nd1,Creek,-73.5,2.25\n")
    rows = [
        "1,Ann,x,Puma",
        "0,Ann,x,Tapir",
        "1,Ann,x,Blank",
        "0,Computer Vision,x,Paca",
        "0,Computer Vision,x,No CV Result",
    ]
    lines = [
        f"d1,{key},,{key}.JPG,gs://bucket/deployment/7/{key}.jpg,{row}\n"
        for key, row in zip("aabcd", rows, strict=True)
    ]
    put("images_1.csv", INSIGHTS + "".join(lines[:2])), put("images_2.csv", INSIGHTS + "".join(lines[2:]))
    download = put("deployment/7/a.jpg")
    two, blank, machine, nothing = load(tmp_path).images.values()
    assert (two.filepath, two.site, two.location.latitude) == (str(download), "Creek", 2.25)
    assert [label.label for label in two.species] == ["Puma", "Tapir"] and blank.boxes == []
    assert machine.species is None and machine.runs["wildlife_insights"].boxes[0].label == "Paca"
    assert (nothing.boxes, nothing.species, nothing.runs) == (None, None, {})


def test_in_a_sequence_project_the_sequences_label_counts(put, load, tmp_path):
    put("images.csv", INSIGHTS + "d1,a,s1,a.jpg,gs://b/a.jpg,0,Computer Vision,x,Paca\n")
    put("sequences.csv", "deployment_id,sequence_id,identified_by,common_name,group_size\nd1,s1,Ann,Agouti,2\n")
    (record,) = load(tmp_path).images.values()
    assert [(label.label, label.level, label.count) for label in record.species] == [("Agouti", "sequence", 2)]


def test_camtrap_dp_events_reach_their_media_by_time(put, load, tmp_path):
    put("deployments.csv", "deploymentID,deploymentStart,deploymentEnd\nd,2024-01-01T00:00:00Z,2024-02-01T00:00:00Z\n")
    media = "".join(f"m{n},d,2024-01-05T08:0{n}:00+02:00,media/{n}.jpg\n" for n in range(3))
    put("media.csv", "mediaID,deploymentID,timestamp,filePath\n" + media)
    put(
        "observations.csv",
        "deploymentID,eventID,eventStart,eventEnd,observationLevel,observationType,scientificName\n"
        "d,e,2024-01-05T06:00:00Z,2024-01-05T06:01:00Z,event,animal,Vulpes vulpes\n",
    )
    source = load(tmp_path)
    first, second, later = source.images.values()
    assert first.captured_at == datetime(2024, 1, 5, 8) and first.sequence == second.sequence == "e"
    assert (second.species[0].label, second.species[0].level, later.species) == ("Vulpes vulpes", "sequence", None)
    assert (source.deployments[0].start.hour, source.deployments[0].utc_offset) == (2, timedelta(hours=2))


def test_a_package_cannot_name_tables_outside_its_folder(put, load):
    resources = [{"name": name, "path": f"../{name}.csv"} for name in ("deployments", "media", "observations")]
    with pytest.raises(WildfoError, match="only files in its folder"):
        load(put("package/datapackage.json", {"resources": resources}))
