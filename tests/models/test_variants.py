import pytest

from wildfo import UsageError
from wildfo.models.layout import compose
from wildfo.models.network import build_network, size_of
from wildfo.models.variants import FAMILIES, VARIANTS, find_variant

# Classes, fused parameters and GFLOPs. The first row of each family and WildASM's are the papers' own counts.
COUNTS = {
    "yolov8n": (10, 3_007_598, 8.09),
    "yolov8n+p2": (10, 2_922_360, 12.20),
    "yolov8n+bifpn": (10, 3_089_528, 8.20),
    "yolov8n+mhsa": (10, 3_204_974, 8.25),
    "yolov8n+p2+bifpn": (10, 3_008_391, 12.35),
    "yolov8n+p2+mhsa": (10, 3_119_736, 12.35),
    "yolov8n+bifpn+mhsa": (10, 3_286_904, 8.36),
    "wildasm": (10, 3_205_767, 12.51),
    "yolo11n": (4, 2_582_932, 6.314),
    "yolo11n+acmix": (4, 2_592_226, 6.324),
    "yolo11n+pconv": (4, 2_271_252, 5.982),
    "yolo11n+slimneck": (4, 2_248_460, 5.746),
    "yolo11n+acmix+pconv": (4, 2_280_546, 5.992),
    "yolo11n+acmix+slimneck": (4, 2_257_754, 5.756),
    "yolo11n+pconv+slimneck": (4, 2_075_276, 5.525),
    "aps": (4, 2_084_570, 5.535),
    "yolo11n-asm": (10, 2_947_559, 10.57),
    "yolo12n": (10, 2_558_678, 6.33),
    "yolo12n-asm": (10, 2_907_375, 10.49),
}
APS_TABLE_2_MILLIONS = (2.58, 2.59, 2.27, 2.48, 2.28, 2.49, 2.31, 2.32)


@pytest.mark.parametrize("name", COUNTS)
def test_fused_counts(name):
    classes, parameters, gflops = COUNTS[name]
    size = size_of(build_network(compose(VARIANTS[name]), classes))
    assert size.params == parameters
    assert size.gflops == pytest.approx(gflops, abs=0.006)


def test_aps_counts_are_the_papers_with_its_unused_convolutions():
    unused = sum(9 * c * c + c for c in (64, 32, 64, 128))
    assert unused == 230_688
    counts = [COUNTS[each.name][1] + unused * ("slimneck" in each.switches) for each in FAMILIES["aps"]]
    assert tuple(round(count / 1e6, 2) for count in counts) == APS_TABLE_2_MILLIONS


def test_wildasm_is_wired_as_the_paper_describes():
    network = build_network(compose(VARIANTS["wildasm"]), 10)
    assert {layer.i: layer.f for layer in network.model if layer.f != -1} == {
        **{12: [-1, 6], 15: [-1, 4], 18: [-1, 2]},
        **{21: [-1, 16, 4], 24: [-1, 13, 6], 27: [-1, 10, 8]},
        29: [19, 22, 25, 28],
    }
    assert network.stride.tolist() == [4, 8, 16, 32]
    assert not network.model[10].residual


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("YOLO-WildASM", "wildasm"),
        ("yolov8n + MHSA + P2", "yolov8n+p2+mhsa"),
        ("yolo11n+slimneck+pconv+acmix", "aps"),
        ("YOLOv11n-ASM", "yolo11n-asm"),
        ("aps_narrow", "aps-narrow"),
    ],
)
def test_names_as_typed(typed, name):
    assert find_variant(typed).name == name


def test_an_unknown_name_lists_the_known():
    with pytest.raises(UsageError, match=r"yolov8n\+p2"):
        find_variant("yolov8n+acmix")


def test_the_command_lists_every_variant(cli):
    listed = cli("models", "--classes", 4, "--json")["variants"]
    assert set(listed) == set(VARIANTS)
    assert (listed["aps"]["params"], round(listed["aps"]["gflops"], 1)) == (2_084_570, 5.5)
    assert "3,205,767" in cli("models", "--variant", "wildasm")
    assert "from 1 to" in cli("models", "--classes", 0, status=2)
