"""Fine-tuning a text encoder on concept and task labels, once, before it is frozen."""

import json
import logging
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import cast

import torch
from filelock import FileLock
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from cmr_model.encoders.backbones import TextBackbone, cache_folder, load_backbone
from cmr_model.torch_state import manually_seeded
from cmr_verify import InputError
from cmr_verify.toolkit import sha256

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tuning:
    """What to fine-tune, and how. The embeddings and the lower half of the layers stay fixed."""

    encoder: str
    epochs: int = 4
    batch_size: int = 16
    learning_rate: float = 1e-4
    seed: int = 0


def fine_tune(texts: Sequence[str], labels: Tensor, tuning: Tuning) -> str:
    """The name of the tuned encoder, in the cache. `labels` holds 0, 1, or NaN where missing."""
    digest = sha256(json.dumps([asdict(tuning), texts, labels.tolist()]))
    folder = cache_folder() / f"cmr-tuned-v1-{digest[:16]}"
    if not folder.is_dir():
        draft = folder.with_name(f".{folder.name}.tmp")
        try:
            with FileLock(draft.with_suffix(".lock")):
                if not folder.is_dir():  # Another process may have been at it.
                    shutil.rmtree(draft, ignore_errors=True)  # of one that was killed
                    backbone = cast(TextBackbone, load_backbone("text", tuning.encoder))
                    with manually_seeded(tuning.seed):
                        _train(backbone.train(), texts, labels, tuning)
                    backbone.network.save_pretrained(draft)
                    backbone.tokenizer.save_pretrained(draft)
                    draft.rename(folder)
        except OSError as error:
            hint = "set CMR_CACHE to a writable folder"
            raise InputError(f"cannot write {folder}: {error}", hint) from error
    return f"cache:{folder.name}"


def _train(backbone: TextBackbone, texts: Sequence[str], labels: Tensor, tuning: Tuning) -> None:
    device = next(backbone.parameters()).device
    head = nn.Linear(backbone.network.config.hidden_size, labels.shape[1]).to(device)
    layers = next(part for part in backbone.modules() if isinstance(part, nn.ModuleList))
    backbone.requires_grad_(False)
    upper = layers[len(layers) // 2 :].requires_grad_(True)

    groups = [{"params": part.parameters()} for part in (upper, head)]
    optimizer = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer,
        max_lr=[tuning.learning_rate, 20 * tuning.learning_rate],
        total_steps=tuning.epochs * -(-len(texts) // tuning.batch_size),
        pct_start=0.1,
        anneal_strategy="linear",
    )
    for epoch in range(1, tuning.epochs + 1):
        _log.info("fine-tuning %s: epoch %d of %d", tuning.encoder, epoch, tuning.epochs)
        for batch in _batches(texts, tuning.batch_size):
            with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
                embeddings = backbone([texts[i] for i in batch])
            truth = labels[batch].to(device)
            known = ~truth.isnan()
            optimizer.zero_grad()
            binary_cross_entropy_with_logits(head(embeddings)[known], truth[known]).backward()
            optimizer.step()
            schedule.step()


def _batches(texts: Sequence[str], size: int) -> list[Tensor]:
    """Batches of texts of about the same length, in random order."""
    lengths = torch.tensor([len(text) for text in texts]) * (1 + 0.2 * torch.rand(len(texts)))
    batches = lengths.argsort().split(size)
    return [batches[i] for i in torch.randperm(len(batches))]


def _has_bfloat16(device: torch.device) -> bool:
    """Without hardware for it, bfloat16 is many times slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())
