"""Grad-CAM (Selvaraju et al., arXiv:1610.02391) for YOLO detectors: where the evidence for their class scores lies."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional
from ultralytics.nn.tasks import DetectionModel

from wildfo.errors import UsageError
from wildfo.inference.detector import letterbox
from wildfo.labels import name_key
from wildfo.media.decode import Pixels
from wildfo.models.layout import roles_of
from wildfo.models.network import as_input, fused, layer_maps

MAP_SIDE = 160  # pixels on the long side: the finest level of any variant at 640 px, and about 5 kB stored


class GradCam:
    """Explains the cells whose score reaches the threshold or, in an image without any, the best one.

    Each map peaks at the image's highest score, so that a frame where nothing was found stays faint.
    """

    def __init__(
        self, network: DetectionModel, imgsz: int, threshold: float, label: str | None, layer: str | None
    ) -> None:
        self._network = fused(network).requires_grad_(False)
        self._imgsz, self._threshold = imgsz, threshold
        self._classes = [i for i, name in network.names.items() if label is None or name_key(name) == name_key(label)]
        if not self._classes:
            raise UsageError(f"This model has no class {label!r}. Classes: {', '.join(network.names.values())}.")
        roles = {role: i for i, role in enumerate(roles_of(network.yaml)[:-1]) if "." not in role}
        if layer is not None and layer.lower() not in roles:
            raise UsageError(f"This model has no layer {layer!r}. Layers: {', '.join(roles)}.")
        self._layers = network.model[-1].f if layer is None else [roles[layer.lower()]]
        self._network.model[min(self._layers)].register_forward_hook(lambda _, __, output: output.requires_grad_())

    @torch.enable_grad()
    def __call__(self, image: Pixels) -> NDArray[np.uint8]:
        pixels, window = letterbox(image, self._imgsz, int(self._network.stride.max()))
        maps, detect = layer_maps(self._network, as_input(pixels)), self._network.model[-1]
        # Cut loose from the neck, or a fine level would also get the coarser levels' gradients, which pass through it.
        if len(self._layers) > 1:
            maps = [each.detach().requires_grad_() for each in maps]
        levels = [
            branch(maps[i])[0].flatten(1) for branch, i in zip(detect.cv3 or detect.one2one_cv3, detect.f, strict=True)
        ]
        logits = torch.cat(levels, 1)[self._classes].amax(0)
        scores = logits.detach().sigmoid()
        chosen = scores >= min(self._threshold, float(scores.max()))
        explained = [maps[i] for i in self._layers]
        gradients = torch.autograd.grad(logits[chosen].sum(), explained)

        heat = torch.zeros(pixels.shape[:2])
        for activations, gradient in zip(explained, gradients, strict=True):
            level = (gradient.mean((2, 3), keepdim=True) * activations.detach()).sum(1, keepdim=True).relu()
            # Averaged gradients also light up cells that the scores do not depend on, most often at the frame's edge.
            level *= gradient.any(1, keepdim=True)
            cell_area = heat.numel() / level.numel()
            heat += functional.interpolate(level, heat.shape, mode="bilinear")[0, 0] / cell_area
        inside = heat[window.top : window.top + window.height, window.left : window.left + window.width].numpy()
        scale = min(MAP_SIDE / max(inside.shape), 1)
        size = [max(round(side * scale), 1) for side in inside.shape[::-1]]
        small = cv2.resize(inside, size, interpolation=cv2.INTER_AREA)
        return np.rint(small / max(small.max(), 1e-20) * 255 * float(scores.max())).astype(np.uint8)
