"""Object detectors from the Hugging Face hub, through transformers. No code from the hub is ever run."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wildfo import progress
from wildfo.errors import WildfoError
from wildfo.inference.detector import Description, Found, Window, finish
from wildfo.media.decode import Pixels
from wildfo.records import CONFIDENCE_FLOOR

if TYPE_CHECKING:
    from torch import nn

DEFAULT_LONG_SIDE = 1333


def download(repository: str) -> Path:
    """The folder of a model's settings and safetensors weights."""
    if not find_spec("transformers"):
        raise WildfoError("`hf:` models need transformers. Install wildfo with its `hf` extra: pip install '.[hf]'")
    from huggingface_hub import snapshot_download

    progress.report(f"Fetching {repository}")
    try:
        folder = Path(snapshot_download(repository, allow_patterns=["*.json", "*.safetensors"]))
    except Exception as error:  # The hub client's errors share no base class.
        raise WildfoError(f"Could not fetch {repository} from the hub: {str(error).splitlines()[0]}") from error
    if not any(folder.glob("*.safetensors")):
        raise WildfoError(f"{repository} has no safetensors weights. wildfo loads no pickled weights from the hub.")
    return folder


def load(folder: Path) -> tuple["nn.Module", Any, Description]:
    """The network, its image processor and their description."""
    from transformers import AutoImageProcessor, AutoModelForObjectDetection
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        network = AutoModelForObjectDetection.from_pretrained(folder, trust_remote_code=False, use_safetensors=True)
    except (OSError, ValueError) as error:
        raise WildfoError(f"This is not an object detector that transformers can load: {str(error)[:200]}") from error
    names = network.config.id2label
    classes = tuple(names.get(index, str(index)) for index in range(max(names) + 1))
    size = max((side for side in dict(processor.size).values() if side), default=DEFAULT_LONG_SIDE)
    return network.eval(), processor, Description(classes, size, network.num_parameters())


class HubDetector:
    batch = 1

    def __init__(self, folder: Path, size: int, devices: Sequence[str]) -> None:
        from wildfo.inference.accelerated import replicas

        network, self._processor, description = load(folder)
        self.input_size = size
        self._networks = replicas(network, devices, "fp32")
        own = dict(self._processor.size)
        self._size = {key: round(side * size / description.input_size) for key, side in own.items() if side}

    def __call__(self, images: Sequence[Pixels]) -> list[Found]:
        return [self._detect(image) for image in images]

    def _detect(self, image: Pixels) -> Found:
        rgb = np.ascontiguousarray(image[..., ::-1])
        inputs = self._processor(images=rgb, size=self._size, input_data_format="channels_last", return_tensors="pt")
        with self._networks.borrow() as network:
            outputs = network(**inputs.to(network.device))
            # Without target sizes, the corners come back as fractions of the frame.
            (result,) = self._processor.post_process_object_detection(outputs, threshold=CONFIDENCE_FLOOR)
        corners, confidence, label = (result[key].cpu().numpy() for key in ("boxes", "scores", "labels"))
        return finish(corners, confidence, label, Window(0, 0, 1, 1), nms=False)
