from fleet.static import append_backward, gradients
