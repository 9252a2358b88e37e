// Shapes, boxes and states for the tests of 8-bit moments.
#pragma once

#include <fewbits/moments.hpp>

#include "trial.hpp"

/// Rows that are tiny, ragged, whole steps, whole blocks, or longer than a batch.
inline fb::dims moment_shape(trial& t) {
  const auto length = t.pick<std::int64_t>({3, 64, 100, 255, 256, 257, 300, 512, 576, 1536, 2049, 2304, 4500});
  const std::int64_t rows = 1 + t.below(std::min<std::int64_t>(40, 5000 / length));
  return t.pick<fb::dims>({{length}, {rows, length}, {rows, length}, {2, (rows + 1) / 2, length}});
}

/// The scales' own shape, or a flat one.
inline fb::dims scale_shape(trial& t, const fb::dims& shape) {
  const auto count = static_cast<std::int64_t>(fb::moment_scale_count(shape));
  if (shape.size() == 3 && t.one_in(2)) return {shape[0], shape[1], (shape[2] + 255) / 256, 3};
  return t.one_in(3) ? fb::dims(count) : fb::dims(count / 3, 3);
}

/// A random box that holds whole blocks.
inline fb::within box_of_blocks(trial& t, const fb::dims& shape) {
  fb::within box = t.box(shape);
  if (shape.size() == 0) return box;
  const std::size_t last = shape.size() - 1;
  box.offsets[last] = 256 * t.below(3);
  box.global_shape[last] = box.offsets[last] + shape[last] + (shape[last] % 256 == 0 ? t.below(300) : 0);
  return box;
}

/// Any codes, with plausible scales or with junk.
inline auto random_moments(trial& t, const fb::dims& shape) {
  const auto first = t.output<std::int8_t>(shape);
  const auto second = t.output<std::uint8_t>(shape);
  const fb::dims lengths = scale_shape(t, shape);
  const auto filling = t.pick({content::scales, content::scales, content::specials, content::bits});
  return fb::quantized_moments(first, second, t.output<float>(lengths, filling));
}
