"""What a checkpoint records about the data that it was trained on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from wildfo.curation.yolo_export import DATA_YAML, MANIFEST
from wildfo.formats.tables import read_table
from wildfo.models.staging import FINGERPRINTS


def record(source: Path, staged: Path, earlier: Mapping[str, Any] | None) -> dict[str, Any]:
    """From a data.yaml or its folder, its staged copy, and the record of the starting weights."""
    config = source / DATA_YAML if source.is_dir() else source
    about = (yaml.safe_load(config.read_bytes()) if config.is_file() else {}).get("wildfo") or {}
    fingerprints = set((staged / FINGERPRINTS).read_text(encoding="utf-8").split())
    sites: set[str] = set()
    if about and (manifest := config.with_name(MANIFEST)).is_file():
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
        "fingerprints": " ".join(sorted(fingerprints)),
    }
