"""Masks from SAM 2.1 (Ravi et al. 2024), which was trained on masks. It sees an image at half its usual side."""

import threading
from functools import cache
from typing import Any

import numpy as np
import torch
from PIL import Image

from coloc import boxes
from coloc.backbones import devices, weights
from coloc.errors import ColocError

REPOSITORY = "facebook/sam2.1-hiera-tiny"
SIDE = 512
PROMPTS = 16  # boxes that are decoded at once
_loading = threading.Lock()


@cache
def _model(device: str) -> Any:
    try:
        import transformers
    except ImportError as error:
        raise ColocError("SAM needs transformers: install coloc with its extra, [sam]") from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    weights.fetch(REPOSITORY, "config.json")
    config = transformers.Sam2Config.from_pretrained(folder := weights.fetch(REPOSITORY).parent)
    config.prompt_encoder_config.image_size = SIDE
    config.vision_config.backbone_feature_sizes = [[SIDE // stride] * 2 for stride in (4, 8, 16)]
    return transformers.Sam2Model.from_pretrained(folder, config=config).eval().to(device)


def logits(rgb: Image.Image, window: np.ndarray, corners: np.ndarray, device: str = "auto") -> np.ndarray:
    """For each of k boxes in fractions, three masks as logits over a window: (k, 3, SIDE / 4, SIDE / 4)."""
    devices.one_thread()
    with _loading:
        model = _model(device := devices.accelerator(device) or "cpu")
    pixels = rgb.resize((SIDE, SIDE), Image.Resampling.BILINEAR, tuple(window * np.tile(rgb.size, 2)))
    x, corners = devices.normalized([np.array(pixels)], device), boxes.within(corners, window)[0]
    with torch.inference_mode(), devices.bfloat16():
        seen = model.get_image_embeddings(x)
        prompts = torch.tensor(corners * SIDE, dtype=torch.float32, device=device).split(PROMPTS)
        masks = [model(image_embeddings=seen, input_boxes=some[None]).pred_masks[0] for some in prompts]
    return torch.cat(masks).float().cpu().numpy()
