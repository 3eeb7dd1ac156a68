from fleet._core import optimizers as _own
from fleet._core.optimizers import Optimizer
from fleet._keywords import settled as _settled
from fleet.optimizer import lr

SGD, Momentum, Adagrad, RMSProp = map(
    _settled, (_own.SGD, _own.Momentum, _own.Adagrad, _own.RMSProp)
)
Adam, AdamW = map(_settled, (_own.Adam, _own.AdamW))
