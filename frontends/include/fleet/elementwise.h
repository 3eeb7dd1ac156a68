#pragma once

// The ops of one float32 tensor that work element by element. Each row gives `layers::name(x)` and
// `Act::Name` in C++, and in Python `act="name"` and a function in `fluid.layers` and in
// `nn.functional`. The dialect calls the op `NameOp`.
//
//   PLAIN(name, Name)
//   WITH(name, Name, the type of the op's one setting, the setting's name, its default)

// clang-format off
#define FLEET_ELEMENTWISE_OPS(PLAIN, WITH)                                                       \
  PLAIN(atan, Atan)                                                                              \
  PLAIN(cos, Cos)                                                                                \
  PLAIN(erf, Erf)                                                                                \
  PLAIN(exp, Exp)                                                                                \
  PLAIN(expm1, Expm1)                                                                            \
  PLAIN(floor, Floor)                                                                            \
  WITH(gelu, Gelu, bool, approximate, false) /* Approximated by tanh, as in GPT-2, if asked. */  \
  PLAIN(log, Log)                                                                                \
  PLAIN(log1p, Log1p)                                                                            \
  WITH(mish, Mish, double, threshold, 20.0) /* x × tanh(softplus(x)) */                          \
  PLAIN(relu, Relu)                                                                              \
  PLAIN(sigmoid, Sigmoid)                                                                        \
  PLAIN(sin, Sin)                                                                                \
  PLAIN(sqrt, Sqrt)                                                                              \
  PLAIN(tanh, Tanh)
// clang-format on
