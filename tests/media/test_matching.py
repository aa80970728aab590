import pytest

from wildfo.media.matching import AMBIGUOUS, UNKNOWN, match, tail

TWO = ["camA/IMG_1.JPG", "camB/IMG_1.JPG"]


@pytest.mark.parametrize(
    ("root", "known", "foreign", "expected"),
    [
        ("/d", TWO, [r"E:\survey\CAMB\img_1.jpg", "./camA/IMG_1.JPG"], [1, 0]),
        ("/d", TWO, ["IMG_1.JPG"], [AMBIGUOUS]),
        ("/d", TWO[:1], ["camB/IMG_1.JPG"], [UNKNOWN]),
        ("/d", ["a/cam/1.jpg"], ["b/cam/1.jpg"], [UNKNOWN]),
        ("/d", ["images/7.jpg"], ["/mnt/ena/7.jpg"], [0]),
        ("/d", ["Ta\u00ef/1.jpg"], ["Tai\u0308/1.jpg"], [0]),
        ("/d", ["1.jpg", "cam/1.jpg"], ["x/cam/1.jpg", "x/1.jpg"], [1, 0]),
        ("/d/renamed", ["1.jpg"], [r"D:\x\1.jpg"], [0]),
        ("/d/camA", ["1.jpg", "2.jpg"], ["camB/1.jpg", "camA/1.jpg", "camB/2.jpg"], [UNKNOWN, 0, UNKNOWN]),
        ("/d/camC", ["1.jpg"], ["camA/1.jpg", "camB/1.jpg"], [AMBIGUOUS, AMBIGUOUS]),
    ],
)
def test_paths_from_another_machine(root, known, foreign, expected):
    assert match(list(map(tail, foreign)), [tail(f"{root}/{path}", path) for path in known]) == expected
