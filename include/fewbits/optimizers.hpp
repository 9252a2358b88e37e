// Hyperparameters for `adam_step`, with PyTorch's defaults.
#pragma once

namespace fewbits {

/// Adam: weight decay is added to the gradient.
struct adam {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
};

/// AdamW: weight decay shrinks the parameter directly.
struct adamw {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

}  // namespace fewbits
