from datetime import datetime

import numpy as np
import polars as pl
import pytest

import wildfo
from wildfo import UsageError, WildfoError
from wildfo.curation import budget
from wildfo.records import IGNORE_ZONE, REPEAT, Box, Prediction

LEFT, RIGHT = (0.1, 0.2, 0.2, 0.2), (0.6, 0.6, 0.2, 0.2)
FOX = [Box("fox", LEFT)]


def saw(label="fox", confidence=0.9, where=LEFT, **flags):
    return [Box(label, where, confidence, **flags)]


def reasons(result):
    return {pick.id: pick.reasons for pick in result.picks}


def test_errors_are_ranked_worded_and_saved(photo, stored, cli):
    right = photo([*FOX, Box("hare", RIGHT)], runs={"a": saw() + saw("hare", where=RIGHT) + saw("hare", 0.1)})
    missed = photo([*FOX, Box("fox", RIGHT)], runs={"a": []})
    confused = photo([Box("hare", LEFT)], runs={"a": saw(confidence=0.3)})
    fooled, failed = photo([], runs={"a": saw(confidence=0.5)}), photo(FOX)
    failed.runs["a"] = Prediction(error="truncated file")
    dataset = stored(right, fooled, confused, missed, failed, photo(runs={"a": saw(confidence=0.3)}))

    result = cli("mine", dataset.name, "--json")
    assert [(pick["id"], pick["reasons"]) for pick in result["picks"]] == [
        (missed.id, ["a misses fox (2 times)"]),
        (confused.id, ["a takes hare for fox"]),
        (fooled.id, ["a sees fox on a confirmed blank"]),
    ]
    assert result["left_out"] == {"not boxed": 1, "not processed, or failed": 1}
    view = dataset.load_saved_view(result["view"])
    assert view.values("id") == [missed.id, confused.id, fooled.id]
    assert view.first().hard_reasons == ["a misses fox (2 times)"]

    assert "takes hare for fox" not in cli("mine", dataset.name, "--conf", 0.6, "--budget", 1)
    assert dataset.count_sample_tags() == {"hard": 1} and dataset[fooled.id].hard_score is None


def test_a_pick_is_shown_by_its_path_below_the_imported_folder(photo, stored, cli):
    deep = "ridge/cam1/DCIM/100RECNX/IMG_0001.JPG"
    dataset = stored(photo(FOX, runs={"a": []}, name=deep, relative_path=deep))
    assert deep in cli("mine", dataset.name)


def test_a_rare_class_costs_more_and_a_generic_detector_is_folded(photo, stored):
    runs = {"fine": [], "generic": saw("animal")}
    lynx = photo([Box("lynx", LEFT)], runs=runs)
    dataset = stored(*(photo(FOX, runs=runs) for _ in range(5)), lynx)
    assert wildfo.mine(dataset, "fine").picks[0].id == lynx.id
    generic = wildfo.mine(dataset, "generic")
    assert not generic.picks and "folded" in str(generic)


def test_held_out_images_and_sites_are_skipped_unless_named(photo, stored):
    wrong = {"runs": {"a": saw(where=RIGHT)}}
    val = photo(FOX, "val", site="held", look=1, tags=["night"], **wrong)
    neighbour, copy = photo(FOX, site="held", **wrong), photo(FOX, "train", look=1, **wrong)
    shared_site = photo(FOX, "test", site="both", sequence="s", **wrong)
    mate, fine = (
        photo(FOX, site="both", sequence="s", **wrong),
        photo(FOX, "train", site="both", tags=["night"], **wrong),
    )
    dataset = stored(val, neighbour, copy, shared_site, mate, fine)
    assert set(reasons(wildfo.mine(dataset))) == set(reasons(wildfo.mine(dataset, tag="night"))) == {fine.id}
    assert set(reasons(wildfo.mine(dataset, tag="val"))) == {val.id}
    assert len(wildfo.mine(dataset, purpose="labels").picks) == 6
    with pytest.raises(WildfoError, match="held out"):
        wildfo.mine(dataset.match_tags("val"), purpose="errors")


def test_missing_files_are_mined_and_broken_ones_are_not(photo, stored):
    away, broken = (photo(FOX, media_error=why, runs={"a": []}) for why in ("missing file", "truncated file"))
    dataset = stored(away, broken, photo())
    result = wildfo.mine(dataset)
    assert set(reasons(result)) == {away.id} and "files of 1 pick are missing" in str(result)
    with pytest.raises(WildfoError, match="processed none"):
        wildfo.mine(dataset, purpose="unlabelled")


def test_suspect_labels(photo, stored):
    missing = photo(FOX, runs={"a": saw() + saw(where=RIGHT)})
    misnamed = photo([Box("hare", LEFT)], runs={"a": saw() + saw("hare", 0.05)})
    others = [
        photo(FOX, runs={"a": saw() + saw("hare", 0.6)}),
        photo(FOX, runs={"a": saw(where=(0.1, 0.2, 0.2, 0.11))}),
        photo(FOX, runs={"a": []}),
        photo([Box("lynx", LEFT)], runs={"a": saw()}),  # The run knows no lynx.
        photo([], runs={"a": saw(suppressed=(REPEAT,))}),
    ]
    assert reasons(wildfo.mine(stored(missing, misnamed, *others), purpose="labels")) == {
        missing.id: ["a sees fox where no box is: the label may be missing"],
        misnamed.id: ["a sees fox in a box labelled hare"],
    }


def test_unlabelled_by_uncertainty_and_disagreement(photo, stored):
    sure, empty = photo(runs={"a": saw(), "b": saw()}), photo(runs={"a": [], "b": []})
    unsure = photo(runs={"a": saw(confidence=0.6), "b": saw()})
    alone, disputed = photo(runs={"a": saw(), "b": []}), photo(runs={"a": saw() + saw("hare", 0.5), "b": saw("hare")})
    second_only = photo(runs={"b": saw(confidence=0.7)})
    result = wildfo.mine(stored(sure, empty, unsure, alone, disputed, second_only))
    found = reasons(result)
    assert (result.purpose, list(found)) == ("unlabelled", [disputed.id, alone.id, unsure.id, second_only.id, sure.id])
    assert {"a wavers between fox and hare", "a sees fox where b sees hare"} < set(found[disputed.id])
    assert found[alone.id][0] == "a sees fox where b does not"


def test_flicker_and_rare_species(photo, stored):
    bursts = {"gap": ["fox", None, "fox"], "odd": ["fox", "hare", "fox"], "lone": [None, "hare", None]}
    bursts |= {"leaves": ["hare", "hare", None]}
    frames = {
        (name, at): photo(
            sequence=name,
            captured_at=datetime(2024, 1, 1, 0, 0, at),
            runs={"a": saw(labels[at], 1.0) if labels[at] else []},
        )
        for at in (1, 0, 2)
        for name, labels in bursts.items()
    }
    lynx = photo(runs={"a": saw("lynx", 1.0)})
    dataset = stored(*frames.values(), lynx, photo([*FOX, Box("hare", RIGHT)] * 20))
    assert reasons(wildfo.mine(dataset, purpose="unlabelled")) == {
        frames["gap", 1].id: ["a loses fox between frames that show it"],
        frames["odd", 1].id: ["a sees hare between frames of fox"],
        frames["lone", 1].id: ["a sees hare between empty frames"],
        lynx.id: ["lynx is rare among the labels"],
    }


def test_confirmed_repeats_are_hard_negatives_and_never_become_blanks(photo, stored, tmp_path):
    rock = {"runs": {"a": saw(confidence=0.3, suppressed=(REPEAT,))}}
    blank, unchecked = photo([], **rock), photo(**rock)
    zone = photo([], runs={"a": saw(suppressed=(IGNORE_ZONE,))})
    dataset = stored(blank, unchecked, zone, *(photo(FOX, runs={"a": []}) for _ in range(12)))
    result = wildfo.mine(dataset, budget=10)
    assert (result.negatives, reasons(result)[blank.id]) == (1, ["a takes a confirmed repeat for fox"])
    assert not {blank.id, zone.id} & set(reasons(wildfo.mine(dataset, negatives=0)))
    assert set(reasons(wildfo.mine(dataset, purpose="unlabelled"))) == {unchecked.id}
    with pytest.raises(WildfoError, match="nobody has boxed"):
        wildfo.export(dataset, tmp_path / "out", tag="hard")


def test_one_frame_per_sequence_and_no_near_duplicates(photo, stored):
    burst = [photo(sequence="s", runs={"a": saw(confidence=confidence)}) for confidence in (0.6, 0.4, 0.5)]
    still = [photo(look=1, size=(size, 120), runs={"a": saw(confidence=0.7)}) for size in (160, 200, 240)]
    visitor = photo(look=1, size=(280, 120), runs={"a": saw(confidence=0.8, where=RIGHT)})
    dataset = stored(*burst, *still, visitor)
    assert list(reasons(wildfo.mine(dataset, budget=3))) == [burst[1].id, still[0].id, visitor.id]
    assert len(wildfo.mine(dataset, per_sequence=2).picks) == 4
    assert len(wildfo.mine(dataset, diverse=False).picks) == 7


@pytest.mark.parametrize("column", ["site", "label"])
def test_the_budget_is_spread(column):
    ranked = pl.DataFrame({"score": [2.0] * 50 + [1.5] * 50, "negative": False, "spot": 0}).with_columns(
        **dict.fromkeys(("site", "label", "sequence"), pl.lit(None, pl.String))
        | {column: pl.Series(["a"] * 50 + ["b"] * 50)}
    )
    picks = budget.diverse(ranked, 20, 1, 0.1, lambda table: np.arange(len(table))).table
    assert len(picks) == 20 and 7 <= (picks[column] == "b").sum() <= 10


def test_embeddings_group_the_same_picture(photo, tmp_path):
    transformers = pytest.importorskip("transformers")
    import torch

    from wildfo.curation.embeddings import Embedder

    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        image_size=224,
        patch_size=112,
        initializer_range=0.5,
    )
    transformers.Dinov2Model(config).save_pretrained(tmp_path / "model")
    records = [photo(look=1), photo(look=1, size=(320, 240)), photo(look=2)]
    table = pl.DataFrame([{"filepath": record.filepath, "fingerprint": record.fingerprint} for record in records])
    assert Embedder(str(tmp_path / "model"))(table).tolist() == [0, 0, 1]


def test_the_users_tags_and_views_are_never_replaced(photo, stored, cli):
    dataset = stored(photo(FOX, tags=["favourite"], runs={"a": []}))
    dataset.save_view("My view", dataset.limit(1))
    for name in ("favourite", "my-view", "val", "?"):
        with pytest.raises(UsageError):
            wildfo.mine(dataset, save_as=name)
    for wrong in (["--for", "fun"], ["--budget", 0], ["--negatives", 10], ["--conf", "nan"]):
        cli("mine", dataset.name, *wrong, status=2)
    assert dataset.count_sample_tags() == {"favourite": 1} and dataset.list_saved_views() == ["My view"]
