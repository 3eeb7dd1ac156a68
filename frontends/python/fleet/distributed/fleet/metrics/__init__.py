from fleet.distributed.fleet.metrics.metric import acc, auc, mae, max, min, mse, rmse, sum
