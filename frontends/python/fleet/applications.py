"""FleetX's models."""

from fleet._core.applications import (
    VGG16,
    Application,
    BertBase,
    BertLarge,
    CrnnCtc,
    Gpt2,
    GruLm,
    Resnet50,
    Seq2Seq,
    SEResNeXt50,
    Ssd,
    StackedLstm,
    Transformer,
)
from fleet._sparse_applications import MultiSlotCTR, Word2vec
