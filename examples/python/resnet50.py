"""Downloads images and trains ResNet-50 on them with AMP, as a script for FleetX does.

fleetrun --gpus 0,1 resnet50.py --download_config imagenet.yaml --lr 0.1 --epoch 90
"""

import fleet as X
import fleet as paddle
import fleet.distributed.fleet as fleet

paddle.enable_static()
fleet.init(is_collective=True)
configs = X.parse_train_configs()

model = X.applications.Resnet50()
downloader = X.utils.Downloader()
local_path = downloader.download_from_bos(fs_yaml=configs.download_config, local_path="./images")
train_loader = model.get_train_dataloader(local_path, batch_size=configs.batch_size)
val_loader = model.get_val_dataloader(local_path, batch_size=configs.batch_size)

dist_strategy = fleet.DistributedStrategy()
dist_strategy.amp = True
optimizer = paddle.fluid.optimizer.Momentum(
    learning_rate=configs.lr,
    momentum=configs.momentum,
    regularization=paddle.fluid.regularizer.L2Decay(0.0001),
)
fleet.distributed_optimizer(optimizer, strategy=dist_strategy).minimize(model.loss)

trainer = X.MultiGPUTrainer()
trainer.fit(model, train_loader, epoch=configs.epoch)
trainer.val(model, val_loader, target_list=model.target)
