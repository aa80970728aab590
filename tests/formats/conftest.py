import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from wildfo.formats import registry
from wildfo.formats.source import ReadOptions


@pytest.fixture
def put(tmp_path):
    """Write a file below the test's folder: text, bytes, JSON or, with no content, a small image."""

    def write(name, content=None, *, size=(64, 48), exif=None):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            noise = np.random.default_rng(list(name.encode())).integers(0, 255, (size[1], size[0], 3), np.uint8)
            Image.fromarray(noise).save(path, **({"exif": exif} if exif else {}))
        else:
            content = content if isinstance(content, str | bytes) else json.dumps(content)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def load():
    """Recognise and read a source. Its images come as a dict by relative path."""

    def read(path, **options):
        given = ReadOptions(**options)
        source = registry.read(Path(path), registry.recognise(Path(path), given), given)
        source.images = {record.relative_path: record for record in source.images}
        return source

    return read
