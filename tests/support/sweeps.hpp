// Random arguments for error-compensated rounding.
#pragma once

#include <cmath>
#include <fewbits/workspace.hpp>
#include <numeric>

#include "guarded.hpp"
#include "trial.hpp"

struct sweep_inputs {
  fb::view<float> factor;
  fb::view<std::int32_t> order;
  fb::view<std::uint8_t> workspace;
};

template <class T>
void set_at(const fb::view<T>& tensor, std::int64_t offset, T value) {
  std::memcpy(reinterpret_cast<char*>(tensor.data()) + (tensor.first() + offset) * std::int64_t{sizeof(T)}, &value,
              sizeof value);
}

/// The factor's lower triangle is NaN. The workspace lies outside the trial, since its bytes are not specified.
inline sweep_inputs pick_sweep(trial& t, std::int64_t columns) {
  const auto factor = t.output<float>({columns, columns});
  const auto order = t.output<std::int32_t>(columns);
  const std::int64_t down = factor.is_slice() ? factor.strides()[0] : columns;
  const std::int64_t across = factor.is_slice() ? factor.strides()[1] : 1;
  std::vector<std::int32_t> left(static_cast<std::size_t>(columns));
  std::iota(left.begin(), left.end(), 0);
  for (std::int64_t i = 0; i < columns; ++i) {
    std::swap(left[t.random() % left.size()], left.back());
    set_at(order, i * (order.is_slice() ? order.strides()[0] : 1), left.back());
    left.pop_back();
    for (std::int64_t j = 0; j < columns; ++j) {
      const float entry = static_cast<float>(t.below(2001) - 1000) / 3000;
      set_at(factor, i * down + j * across, j < i ? NAN : j == i ? 1 + entry : entry);
    }
  }
  static const guarded_memory memory(std::size_t{4} << 20);
  const std::uint64_t size = fb::compensation_workspace_size(static_cast<std::uint64_t>(columns), 1 + t.random() % 3);
  const std::uint64_t spare = t.one_in(2) ? 0 : t.random() % 64;
  return {factor, order, {t.one_in(2) ? memory.begin() + spare : memory.end() - size - spare, size}};
}
