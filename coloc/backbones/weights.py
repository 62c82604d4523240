"""Pretrained weights, at pinned revisions of Hugging Face repositories."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import huggingface_hub

from coloc.errors import ColocError
from coloc.files import writable

REVISIONS = {  # a repository that is not listed is taken as it stands at its first use
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-with-registers-small": "0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "timm/vit_small_patch16_224.dino": "10e440b8a34dfd657a90f2fcaa988c6b6a2f0da4",
}


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="coloc-weights-")


def _folder() -> str:
    """Hugging Face's cache. Where that is read-only, a folder that lasts as long as this process."""
    usual = Path(huggingface_hub.constants.HF_HUB_CACHE)
    return str(usual) if writable(usual) else _scratch().name


def fetch(repository: str, name: str = "model.safetensors") -> Path:
    """Return a local copy of a repository's file. Once it is there, no request is made."""
    revision = REVISIONS.get(repository)
    try:
        if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, name, revision=revision), str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(repository, name, revision=revision, cache_dir=_folder()))
    except Exception as error:  # the client raises its own, its transport's and the system's errors
        raise ColocError(
            f"cannot download the weights {repository} from huggingface.co ({type(error).__name__}); "
            "check the name, the connection and the free disk space, or set HF_HOME to a cache that has them"
        ) from error
