#include "optimizer.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <fewbits/detail/describe/steps.hpp>
#include <fewbits/detail/platform/float_mode.hpp>

#include "arguments.hpp"

namespace binding {
namespace {

namespace rt = fb::runtime;

/// lr, the two betas, eps and the weight decay.
using hyperparameters = std::array<double, 5>;

/// A gradient, a parameter and two moments, and where they lie in the whole parameter.
struct part {
  std::array<fb::any_view, 4> tensors;
  std::optional<fb::any_view> scales;  // of 8-bit moments
  std::optional<fb::within> box;
};

fb::status step_adam(const part& piece, bool is_decoupled, const hyperparameters& h, const fb::any_options& options) {
  const auto step_by = [&](const auto& optimizer) {
    const auto& [gradients, parameters, first, second] = piece.tensors;
    return piece.scales
               ? rt::adam_step(gradients, parameters, fb::any_moments{first, second, *piece.scales}, optimizer, options)
               : rt::adam_step(gradients, parameters, first, second, optimizer, options);
  };
  return is_decoupled ? step_by(fb::adamw{h[0], h[1], h[2], h[3], h[4]})
                      : step_by(fb::adam{h[0], h[1], h[2], h[3], h[4]});
}

void adam_step(nb::handle operands, bool is_decoupled, const hyperparameters& numbers, const nb::dict& options) {
  call made(options);
  const auto at = [&](int k) { return made.tensor(operands[k]); };
  const part whole{{at(0), at(1), at(2), at(3)}, nb::len(operands) > 4 ? std::optional(at(4)) : std::nullopt, {}};
  check(made.run([&](const fb::any_options& all) { return step_adam(whole, is_decoupled, numbers, all); }));
}

fb::any_moments moments_of(call& made, nb::handle codes) {
  return {made.tensor(codes[0]), made.tensor(codes[1]), made.tensor(codes[2])};
}

void quantize_moments(nb::handle first, nb::handle second, nb::handle codes, const nb::dict& options) {
  call made(options);
  const fb::any_view m = made.tensor(first), v = made.tensor(second);
  const fb::any_moments out = moments_of(made, codes);
  check(made.run([&](const fb::any_options& all) { return rt::quantize_moments(m, v, out, all); }));
}

void dequantize_moments(nb::handle codes, nb::handle first, nb::handle second, const nb::dict& options) {
  call made(options);
  const fb::any_moments in = moments_of(made, codes);
  const fb::any_view m = made.tensor(first), v = made.tensor(second);
  check(made.run([&](const fb::any_options& all) { return rt::dequantize_moments(in, m, v, all); }));
}

/// What a `NativeBatch` of torch/_batches.py says of all its parameters.
struct group_settings {
  bool is_decoupled;
  hyperparameters numbers;
  fb::gradient_factor factor;
  std::uint64_t seed;
  fb::generator engine;
};

/// A parameter's step. Its parts follow those of the one before.
struct update {
  group_settings group;
  fb::any_view counter;
  std::uint64_t stream;
  std::size_t end_of_parts;
};

/// What the library would find only after other parameters had moved. Python checks parts with 8-bit moments.
void check_alike(const std::array<fb::any_view, 4>& tensors) {
  for (const fb::any_view& tensor : tensors) {
    const fb::dtype type = tensor.type();
    if (type != fb::dtype::fp32 && type != fb::dtype::bf16 && type != fb::dtype::f16)
      throw nb::type_error("fewbits: parameters, gradients and moments are fp32, bf16 or f16");
    if (!(tensor.shape() == tensors[1].shape())) check(fb::errc::shape_mismatch);
  }
}

/// Adds what `NativeBatch.exported` gives.
void add_batch(call& made, nb::handle batch, std::vector<update>& updates, std::vector<part>& parts) {
  const group_settings group{nb::cast<bool>(batch[0]),
                             nb::cast<hyperparameters>(batch[1]),
                             {nb::cast<double>(batch[2])},
                             nb::cast<std::uint64_t>(batch[3]),
                             generator_of(batch[4])};
  const auto column = [&](int k) { return nb::cast<nb::list>(batch[k]); };
  const nb::list given = column(5), counters = column(6), gradients = column(7), written = column(8);
  std::size_t gradients_taken = 0, written_taken = 0;
  const auto next_written = [&] { return made.trained_tensor(written[written_taken++]); };
  for (std::size_t i = 0; i < given.size(); ++i) {
    const auto next = nb::cast<nb::tuple>(given[i]);
    const bool has_codes = nb::cast<bool>(next[2]);
    for (const nb::handle box : nb::cast<nb::list>(next[1])) {
      parts.push_back(
          {{made.trained_tensor(gradients[gradients_taken++]), next_written(), next_written(), next_written()},
           has_codes ? std::optional(next_written()) : std::nullopt,
           box.is_none() ? std::nullopt : std::optional(within_of(box))});
      if (!has_codes) check_alike(parts.back().tensors);
    }
    updates.push_back({group, made.trained_tensor(counters[i]), nb::cast<std::uint64_t>(next[0]), parts.size()});
  }
}

fb::status step_part(const update& next, std::int64_t step, const part& piece, fb::any_options options) {
  options.set(fb::step{step}).set(next.group.factor);
  const auto is_fp32 = [&](std::size_t k) { return piece.tensors[k].type() == fb::dtype::fp32; };
  if (!is_fp32(1) || !is_fp32(2) || !is_fp32(3)) {
    options.set(fb::stochastic{next.group.seed, next.stream}).set(next.group.engine);
    if (piece.box) options.set(*piece.box);
  }
  return step_adam(piece, next.group.is_decoupled, next.group.numbers, options);
}

/// Steps all of an optimizer's batches and writes their counts, in one call, which Python cannot interrupt.
void adam_steps(const nb::list& batches, const nb::dict& options) {
  call made(options);
  std::vector<update> updates;
  std::vector<part> parts;
  for (const nb::handle batch : batches) add_batch(made, batch, updates, parts);
  check(made.run([&](const fb::any_options& shared) {
    std::size_t done = 0;
    for (const update& next : updates) {
      const auto step_and_count = [&](auto count) {
        const std::int64_t step = static_cast<std::int64_t>(*count.data()) + 1;
        for (; done < next.end_of_parts; ++done) FEWBITS_TRY(step_part(next, step, parts[done], shared));
        *count.data() += 1;
        return fb::status{};
      };
      FEWBITS_TRY((fb::visit<float, double>(next.counter, step_and_count)));
    }
    return fb::status{};
  }));
}

/// For a step in PyTorch's own operations: its eight constants as fp32 patterns, then each output's seed and stream.
std::vector<std::int64_t> adam_numbers(bool is_decoupled, const hyperparameters& h, double factor, std::uint64_t seed,
                                       std::int64_t step_number, std::uint64_t stream) {
  using namespace fewbits::detail;
  const default_float_mode mode;
  const fb::step number{step_number};
  const fb::gradient_factor scaling{factor};
  options list{};
  list.step_number = &number;
  list.factor = &scaling;
  const fb::adam plain{h[0], h[1], h[2], h[3], h[4]};
  binding::check(check_adam(plain, list));
  const adam_constants c =
      is_decoupled ? constants_of(fb::adamw{h[0], h[1], h[2], h[3], h[4]}, list) : constants_of(plain, list);
  std::vector<std::int64_t> numbers{c.gradient_factor, c.learning_rate,    c.decay,  c.weight1, c.weight2,
                                    c.correction1,     c.root_correction2, c.epsilon};
  for (const noise_slot slot : {parameter_slot, first_moment_slot, second_moment_slot}) {
    fb::stochastic rng{seed, stream};
    use_noise_of_step(rng, number.number, slot);
    numbers.insert(numbers.end(), {static_cast<std::int64_t>(rng.seed), static_cast<std::int64_t>(rng.stream)});
  }
  return numbers;
}

/// The seed and the stream with which a step rounds its parameter. Its other outputs take the streams that follow.
std::tuple<std::uint64_t, std::uint64_t> noise_of_step(std::uint64_t seed, std::uint64_t stream, std::uint64_t step) {
  fb::stochastic rng{seed, stream};
  fb::detail::use_noise_of_step(rng, step, fb::detail::parameter_slot);
  return {rng.seed, rng.stream};
}

}  // namespace

void define_optimizer(nb::module_& module) {
  module.def("adam_step", adam_step);
  module.def("quantize_moments", quantize_moments);
  module.def("dequantize_moments", dequantize_moments);
  module.def("adam_steps", adam_steps);
  module.def("adam_numbers", adam_numbers);
  module.def("noise_of_step", noise_of_step);
}

}  // namespace binding
