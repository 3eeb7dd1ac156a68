from fleet.optimizer import SGD, Adagrad, Adam, Momentum, RMSProp

SGDOptimizer, MomentumOptimizer, AdamOptimizer = SGD, Momentum, Adam
AdagradOptimizer, RMSPropOptimizer = Adagrad, RMSProp
