from tests.model.encoders.miniatures import cache, tiny_bert, tiny_timm

__all__ = ["cache", "tiny_bert", "tiny_timm"]
