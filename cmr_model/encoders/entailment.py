"""How strongly texts imply some sentences, in the opinion of an entailment model."""

import hashlib
import json
import logging
from collections.abc import Sequence

import numpy as np
import torch

from cmr_model.core.embedding import DEVICE, LABELLER
from cmr_model.encoders.backbones import MAX_TOKENS, NO_CODE, hugging_face, loading
from cmr_model.encoders.pretrained import Vectors, cached_vectors
from cmr_model.torch_state import pick_device
from cmr_verify import InputError
from cmr_verify.toolkit import sha256

_log = logging.getLogger(__name__)


def entailment(
    name: str,
    texts: Sequence[str],
    sentences: Sequence[str],
) -> Vectors:
    """`[texts, sentences]`: the log-odds that each text implies each sentence. They are cached.

    Args:
        name: A Hugging Face model or folder, one of whose classes is called "entailment".
        texts, sentences: The premises, and the hypotheses.
    """
    with loading(f"the entailment model {name}", LABELLER), hugging_face() as transformers:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **NO_CODE)
        kind = transformers.AutoModelForSequenceClassification
        network = kind.from_pretrained(name, weights_only=True, **NO_CODE).float().eval()
    classes = [network.config.id2label[at].lower() for at in range(network.config.num_labels)]
    implies = torch.tensor([each.startswith("entail") for each in classes])
    if implies.sum() != 1 or implies.all():
        raise InputError(f'{name} has no class "entailment"', f"one that has is {LABELLER}")
    identity = hashlib.sha256(json.dumps(classes).encode())
    for weights in network.state_dict().values():
        identity.update(weights.numpy().tobytes())
    pairs = [(text, sentence) for text in texts for sentence in sentences]
    keys = [sha256(json.dumps([identity.hexdigest(), *pair])) for pair in pairs]
    by_key = dict(zip(keys, pairs, strict=True))
    order = sorted(by_key, key=lambda key: sum(map(len, by_key[key])))  # for little padding
    places = {key: at for at, key in enumerate(order)}
    network.to(device := pick_device(DEVICE.get()))
    sizes = {"padding": True, "truncation": "longest_first"}
    limit = min(tokenizer.model_max_length, MAX_TOKENS)

    def compute(batch: list[str]) -> Vectors:
        sides = map(list, zip(*(by_key[key] for key in batch), strict=True))
        tokens = tokenizer(*sides, **sizes, max_length=limit, return_tensors="pt").to(device)
        with torch.inference_mode():
            logits = network(**tokens).logits.cpu()
        odds: Vectors = (logits[:, implies] - logits[:, ~implies].logsumexp(1, True)).numpy()
        return odds

    _log.info("labelling %s texts by %d sentences with %s", f"{len(texts):,}", len(sentences), name)
    found = cached_vectors(order, compute)
    return np.reshape(found[[places[key] for key in keys]], (len(texts), len(sentences)))
