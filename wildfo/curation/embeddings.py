"""Near duplicates by DINOv2 embeddings, which see past a crop, a shift or a change of light."""

from contextlib import suppress

import cv2
import numpy as np
import polars as pl

from wildfo import progress
from wildfo.boxes import Array
from wildfo.curation import duplicates, groups
from wildfo.errors import WildfoError
from wildfo.media.decode import MediaError, read_image

MODEL = "facebook/dinov2-small"
INPUT_PIXELS = 224
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], dtype=np.float32)
MIN_SIMILARITY = 0.92
"""Cosine. A much smaller copy of a photo still reaches this; another photo of the same species does not."""


class Embedder:
    """Called with a table of images, gives their groups of near duplicates. Each image is embedded once."""

    def __init__(self, model: str = MODEL) -> None:
        try:
            from transformers import AutoModel
        except ImportError:
            raise WildfoError("Embeddings need transformers: pip install 'wildfo[hf]'.") from None
        try:
            self._network = AutoModel.from_pretrained(model, use_safetensors=True).eval()
        except OSError as error:
            raise WildfoError(f"{model} could not be loaded. Go online once, or mine without embeddings.") from error
        self._vectors: dict[str, Array] = {}

    def __call__(self, table: pl.DataFrame) -> Array:
        for path, fingerprint in progress.track(table.select("filepath", "fingerprint").rows(), "Embedding"):
            if path not in self._vectors:
                self._vectors[path] = self._embed(path, fingerprint)
        vectors = np.stack([self._vectors[path] for path in table["filepath"]])
        # Each image joins the first leader that it resembles. Chains of similar pairs would swallow a whole site.
        leader = np.full(len(table), -1)
        for index in range(len(table)):
            if leader[index] < 0:
                leader[(leader < 0) & (vectors @ vectors[index] >= MIN_SIMILARITY)] = index
                leader[index] = index
        return groups.joined(leader, duplicates.exact(table))

    def _embed(self, path: str, fingerprint: str | None) -> Array:
        import torch

        with suppress(MediaError), torch.inference_mode():
            pixels = cv2.resize(
                read_image(path, INPUT_PIXELS, fingerprint), (INPUT_PIXELS,) * 2, None, 0, 0, cv2.INTER_AREA
            )
            scaled = (pixels[..., ::-1] / np.float32(255) - MEAN) / DEVIATION
            vector = self._network(torch.from_numpy(scaled).permute(2, 0, 1)[None]).pooler_output[0].numpy()
            return vector / np.linalg.norm(vector)
        return np.zeros(self._network.config.hidden_size, dtype=np.float32)  # An unreadable image resembles nothing.
