"""How long the App's panels take to open, and a review key to answer, in Chromium against the real server.

python -m benchmarks.app [--images N]
"""

import argparse
import os
import statistics
import time
from functools import partial
from pathlib import Path

from benchmarks import harness  # isort: skip
from benchmarks import synthetic
from tests.app.browser import Visitor, visiting
from wildfo.display import Table

DATASET = "survey"
PANELS = {"Survey": "Daily activity", "Compare": "Confusion", "Curate": "Rounds"}
"""Each with the title of one of its sections."""
KEYS = 20

_DRAWN = 'title => document.querySelector(".wf-panel")?.textContent.includes(title)'

# Timed inside the page, from the key going down: until the panel answers, and until the next image takes keys.
_TIME_KEY = """() => new Promise((done, fail) => {
    setTimeout(fail, 60_000, "The key got no answer.");
    const shown = (state = "") => document.querySelector(`.wf-review${state}`)?.dataset.sample ?? before;
    const before = document.querySelector(".wf-review").dataset.sample;
    const [start, seconds] = [performance.now(), []];
    new MutationObserver((_, observer) => {
        const now = (performance.now() - start) / 1000;
        if (shown() !== before) seconds[0] ??= now;
        if (shown("[aria-busy=false]") !== before) done([seconds[0], now]), observer.disconnect();
    }).observe(document.body, { attributes: true, subtree: true });
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "b", code: "KeyB", bubbles: true }));
})"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000)
    images = parser.parse_args().images
    with harness.workspace() as folder:
        os.environ["FIFTYONE_PLUGINS_DIR"] = str(folder / "plugins")
        import fiftyone as fo

        import wildfo

        fo.config.plugins_dir = os.environ["FIFTYONE_PLUGINS_DIR"]
        _prepare(folder, images)
        with wildfo.launch_app(DATASET, wait=False, browser=False) as app, visiting(app.port) as visitor:
            rows = _measure(visitor)
    print(Table(f"\nThe App on {images:,} synthetic images", ("what", "seconds", "goal"), rows))


def _prepare(folder: Path, images: int) -> None:
    import wildfo
    from wildfo import store
    from wildfo.demo.survey import write_training_set

    photos = sorted(write_training_set(folder / "photos", images=20, seed=0).parent.rglob("*.jpg"))
    dataset = synthetic.fill(DATASET, images, labelled=0.8, photos=photos, root=folder / "survey")
    for split, sites in {"train": range(16), "val": (16, 17), "test": (18, 19)}.items():
        store.add_tag(store.select(dataset).having("site", [f"site{site:03}" for site in sites]), split)
    wildfo.evaluate(dataset)
    wildfo.mine(dataset, diverse=False)


def _measure(visitor: Visitor) -> list[tuple[str, float, float | None]]:
    page, rows = visitor.page, []
    visitor.open(f"datasets/{DATASET}")
    visitor.cy("looker").first.wait_for()
    for visit in ("first time", "again"):
        for panel, title in PANELS.items():
            _settle(visitor)
            page.locator(".wf-opener").click()
            entry = page.locator(".wf-menu").get_by_role("button", name=panel, exact=True)
            seconds = harness.timed(entry.click)
            seconds += harness.timed(partial(page.wait_for_function, _DRAWN, arg=title, polling=20))
            rows.append((f"{panel} opens, {visit}", seconds, 2.0))
            rows.append(
                ("  until its checks for edits and leaks end", seconds + harness.timed(visitor.panel.wait_for), None)
            )

    for scope in ("the whole dataset", "the mined queue"):
        _settle(visitor)
        if scope == "the mined queue":
            visitor.panel.get_by_role("button", name="Review", exact=True).click()
        else:
            visitor.menu("Review")
        seconds = []
        for _ in range(KEYS):
            visitor.review.wait_for()
            time.sleep(0.7)  # As long as a quick reviewer looks at an image.
            seconds.append(page.evaluate(_TIME_KEY))
        answered, ready = zip(*seconds, strict=True)
        rows += [
            (f"A review key is saved and answered in {scope}, median", statistics.median(answered), 0.3),
            ("  slowest", max(answered), None),
            ("  until the next image takes keys, median", statistics.median(ready), None),
        ]
        page.mouse.click(5, 500)
    return rows


def _settle(visitor: Visitor) -> None:
    """Let the grid and the last panel finish, so that their work is not counted."""
    visitor.page.locator(".wf-panel[aria-busy=true]").wait_for(state="detached")
    time.sleep(2)


if __name__ == "__main__":
    main()
