"""What a checkpoint records about the data that it was trained on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from wildfo.curation.yolo_export import DATA_YAML, MANIFEST
from wildfo.formats.tables import read_table
from wildfo.formats.yolo import config_in
from wildfo.models.staging import FINGERPRINTS


def record(source: Path, staged: Path, earlier: Mapping[str, Any] | None) -> dict[str, Any]:
    """From a data.yaml or its folder, its staged copy, and the record of the starting weights."""
    config = (source.is_dir() and config_in(source)) or source
    manifest = config.with_name(MANIFEST)
    is_export = config.name == DATA_YAML and manifest.is_file()
    about = (is_export and yaml.safe_load(config.read_bytes()).get("wildfo")) or {}
    fingerprints = set((staged / FINGERPRINTS).read_text(encoding="utf-8").split())
    sites: set[str] = set()
    if about:
        # A copy that was blurred or stripped of GPS has another fingerprint than the dataset's image.
        for row in read_table(manifest, dict.fromkeys(("split", "fingerprint", "site"), ())).rows():
            if row["split"] == "train":
                fingerprints.add(row["fingerprint"] or "")
                sites.add(row["site"] or "")
    if earlier:
        fingerprints.update(earlier["fingerprints"])
        sites.update(earlier["sites"])
    return {
        "path": str(source),
        **{key: about.get(key) for key in ("dataset", "round", "export_id")},
        "sites": sorted(sites - {""}),
        "fingerprints": " ".join(sorted(fingerprints - {""})),
    }
