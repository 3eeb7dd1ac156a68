from fleet._core.optimizers import SGD, Adagrad, Adam, AdamW, Momentum, Optimizer, RMSProp
from fleet.optimizer import lr
