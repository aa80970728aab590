import csv
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildfo.errors import UsageError, WildfoError
from wildfo.formats import values
from wildfo.formats.tables import read_table, write_table
from wildfo.records import Deployment, Location

CLEAN = "file,species,count,datetime,lat,lon\na.jpg,Taï,2,2024-05-31 18:30:00,1.5,-2.25\nb.jpg,blank,,,,\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",1.3,2\n").replace("lon,1.3,2", "lon,Height,Run"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "sep=;\n" + CLEAN.replace(",", ";").replace("1.5", "1,5").replace("2.25", "2,25"),
        "Species list, spring survey\n\n" + CLEAN.replace("\nb", "\n,,,,,\n\nb") + ",,,,,\n",
        CLEAN.replace("file,species", "File Name,SPECIES ").replace("lat", "Latitude (WGS84)"),
        CLEAN.replace("2024-05-31 18:30:00", "5/31/2024 6:30 PM"),
        CLEAN.replace("2024-05-31 18:30:00", "31.05.2024 18:30"),
        CLEAN.replace("Taï", "Tai\u0308").replace("1.5,-2.25", "1°30'N,2 15 W"),
        CLEAN.replace("blank,,,,", "blank,NA,NA,NA,NA") + CLEAN.splitlines()[0],
    ],
)
def test_forms_of_one_table_read_alike(put, load, text):
    assert load(put("labels.csv", text)).images == load(put("labels.csv", CLEAN)).images


def test_the_clean_table(put, load):
    first, second = load(put("labels.csv", CLEAN)).images.values()
    assert (first.species[0].label, first.species[0].count, first.boxes) == ("Taï", 2, None)
    assert (first.captured_at, first.location) == (datetime(2024, 5, 31, 18, 30), Location(1.5, -2.25))
    assert (second.boxes, second.species) == ([], None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("2024-05-31", "01/02/2024"), "line 2.*--day-first"),
        (CLEAN.replace("2024-05-31", "31/05/2024").replace("blank,,", "blank,,05/31/2024 1:00"), "day first, but"),
        (CLEAN.replace("2024-05-31 18:30:00", "45443.77"), "is not a date"),
        (CLEAN.replace("1.5", "1,5"), "line 2 has 7 values under 6"),
        (CLEAN.replace("1.5", "9876543"), "not UTM"),
        (CLEAN.replace("Taï", '"Taï'), "quotation mark"),
        (CLEAN.replace("Taï", "#NAME?"), "spreadsheet's error"),
        (CLEAN.replace(",2,", ",1.000,"), "thousands"),
        (CLEAN.replace("count", "Species"), "two columns"),
        (CLEAN.replace("species", "Art"), "--column species=HEADER.*Art"),
        (CLEAN.encode("cp1252"), "--encoding cp1252"),
        (CLEAN.encode("utf-16"), "utf-16"),
        ("file,species,site\nIMG_1.JPG,fox,north\nIMG_1.JPG,deer,south\n", "two sites"),
        ('file,class,xmin,ymin,xmax,ymax\na.jpg,fox,"1,020",5,1500,50\n', "thousands"),
        ("file,species\n", "names no image"),
        ("x" * 2_000_000, "not a table"),
        ("", "is empty"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_what_is_unclear_is_named(put, load, content, message):
    with pytest.raises(WildfoError, match=message):
        load(put("labels.csv", content))


def test_options_settle_what_is_unclear(put, load):
    text = CLEAN.replace("2024-05-31", "01/02/2024").replace("species", "Art")
    path = put("labels.csv", text.encode("cp1252"))
    for day_first, month in ((True, 2), (False, 1)):
        record = load(path, day_first=day_first, columns={"species": "Art"}, encoding="cp1252").images["a.jpg"]
        assert (record.captured_at.month, record.species[0].label) == (month, "Taï")
    with pytest.raises(UsageError, match="not a role"):
        load(put("labels.csv", CLEAN), columns={"specie": "Art"})


def test_one_plain_date_settles_the_others(put, load):
    text = "file,species,date,time\na.jpg,fox,01/02/2024,7:05\nb.jpg,fox,13/02/2024,7:05\n"
    assert load(put("labels.csv", text)).images["a.jpg"].captured_at == datetime(2024, 2, 1, 7, 5)


def test_timelapse(put, load):
    image = put("North/100RECNX/IMG_0001.JPG")
    text = (
        "RootFolder,File,RelativePath,DateTime,DeleteFlag,Species,Count,Species2,Empty\n"
        "Survey,IMG_0001.JPG,North\\100RECNX, 2015-05-27 18:01:53,false,elk,2,wolf,false\n"
        "Survey,IMG_0001.JPG,North\\100RECNX, 2015-05-27 18:01:53,false,bear,1,,false\n"
        "Survey,IMG_0001.JPG,South, 2015-05-27 18:01:54,false,,0,,true\n"
        "Survey,IMG_0002.JPG,South, 2015-05-27 18:01:55,false,,0,,false\n"
    )
    seen, blank, unseen = load(put("TimelapseData.csv", text)).images.values()
    assert seen.filepath == str(image)
    assert [(label.label, label.count) for label in seen.species] == [("elk", 2), ("wolf", None), ("bear", 1)]
    assert (blank.boxes, unseen.boxes, unseen.species) == ([], None, None)


def test_rows_with_a_confidence_are_a_run(put, load):
    source = load(put("deepfaune.csv", "filename,label,score\na.jpg,fox,93%\nb.jpg,empty,0.99\n"))
    fox, empty = source.images.values()
    assert source.attach and (fox.species, empty.boxes) == (None, None)
    assert (fox.runs["deepfaune"].boxes[0].confidence, empty.runs["deepfaune"].boxes) == (0.93, ())


def test_spellings_of_one_name_are_one_class(put, load):
    assert load(put("labels.csv", "file,species\na.jpg,Red fox\nb.jpg,red  FOX\n")).classes == ("Red fox",)


def test_pixel_corners(put, load):
    source = load(put("boxes.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,200,100,fox,20,50,120,75\n"))
    assert source.images["a.jpg"].boxes[0].xywh == (0.1, 0.5, 0.5, 0.25)


def test_deployments(put, load):
    text = (
        "Station;Camera;Lat;Long;Setup_date;Retrieval_date;Problem1_from;Problem1_to;UTC offset;Bait\n"
        "North;A;-1,5;36,25;02/04/2024;14/05/2024;10/04/2024;12/04/2024;+05:30;none\n"
    )
    source, outage = load(put("cameras.csv", text)), (datetime(2024, 4, 10), datetime(2024, 4, 12, 23, 59, 59))
    start, end, offset = datetime(2024, 4, 2), datetime(2024, 5, 14, 23, 59, 59), timedelta(hours=5.5)
    expected = Deployment("North/A", "North", Location(-1.5, 36.25), start, end, outages=(outage,), utc_offset=offset)
    assert source.deployments == [expected]
    assert "Bait" in next(iter(source.left_out))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,2,2024-03-01,2024-02-01,", "before the start"),
        ("a,1,,,,", "without a longitude"),
        ("a,1,2,,,Europe/Paris", "not a UTC offset"),
        ("a,1,2,,,5.30", "not a UTC offset"),
        ("a,1,2,,,\na,3,4,,,", "earlier row"),
    ],
)
def test_bad_deployments(put, load, rows, message):
    with pytest.raises(WildfoError, match=message):
        load(put("cameras.csv", f"deployment,latitude,longitude,start,end,utc_offset\n{rows}\n"))


@pytest.mark.parametrize(
    "text",
    ["2024:05:31 00:30:00", "2024/5/31 0:30", "31-May-2024 00:30", "May 31, 2024 12:30 a.m.", "20240531T003000"],
)
def test_date_spellings(text):
    assert values.parse_time(text) == datetime(2024, 5, 31, 0, 30)


@given(st.lists(st.text("=+-@'NA;,\"\t\nxï", min_size=1).filter(lambda text: text == text.strip()), min_size=1))
def test_text_stays_text(texts):
    with tempfile.TemporaryDirectory() as folder:
        write_table(path := Path(folder, "table.csv"), ["label", "x"], [(text, -1.5) for text in texts])
        cells = [row[0] for row in csv.reader(path.open(encoding="utf-8-sig", newline=""))]
        back = [(row["label"], row["x"]) for row in read_table(path, {"label": (), "x": ()}).rows()]
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
    assert back == [(text, "-1.5") for text in texts]
