// The module fewbits._native: runtime.hpp's operations on plain tuples. _native.pyi declares it.
#include <nanobind/stl/array.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <fewbits/detail/describe/steps.hpp>
#include <fewbits/detail/platform/float_mode.hpp>
#include <fewbits/limits.hpp>
#include <fewbits/version.hpp>

#include "arguments.hpp"

namespace binding {
namespace {

namespace rt = fb::runtime;

// Arguments that are converted while the interpreter is locked.
struct tensor {};
struct scheme {};
struct grouping {};
struct code {};
struct packing {};
struct report {};
struct number {};

fb::any_view convert(call& made, tensor /*kind*/, nb::handle given) { return made.tensor(given); }
fb::any_scheme convert(call& made, scheme /*kind*/, nb::handle given) { return made.scheme(given); }
fb::any_grouping convert(call& /*made*/, grouping /*kind*/, nb::handle given) { return grouping_of(given); }
fb::dtype convert(call& /*made*/, code /*kind*/, nb::handle given) {
  return static_cast<fb::dtype>(nb::cast<int>(given));
}
double convert(call& /*made*/, number /*kind*/, nb::handle given) { return nb::cast<double>(given); }

fb::packing convert(call& /*made*/, packing /*kind*/, nb::handle given) {
  return static_cast<fb::packing>(choice_of(given, "a packing", {"low_first", "high_first", "ggml"}));
}

fb::error_report& convert(call& /*made*/, report /*kind*/, nb::handle given) {
  return nb::cast<fb::error_report&>(given);
}

template <class>
using handle_for = nb::handle;

/// Defines a function of one argument for each of `Kinds`, and then the options.
template <class... Kinds, class Operation>
void define(nb::module_& module, const char* name, Operation operation) {
  module.def(name, [operation](handle_for<Kinds>... given, const nb::dict& options) {
    call made(options);
    const std::tuple<decltype(convert(made, Kinds{}, given))...> arguments{convert(made, Kinds{}, given)...};
    check(made.run([&](const fb::any_options& all) {
      return std::apply([&](auto&... each) { return operation(each..., all); }, arguments);
    }));
  });
}

#define FORWARD_TO(name) [](auto&... arguments) { return rt::name(arguments...); }
#define DEFINE(name, ...) define<__VA_ARGS__>(module, #name, FORWARD_TO(name))

/// lr, the two betas, eps and the weight decay.
using hyperparameters = std::array<double, 5>;

fb::status step_adam(const std::array<fb::any_view, 4>& tensors, bool is_decoupled, const hyperparameters& h,
                     const fb::any_options& options) {
  const auto& [gradients, parameters, first, second] = tensors;
  return is_decoupled
             ? rt::adam_step(gradients, parameters, first, second, fb::adamw{h[0], h[1], h[2], h[3], h[4]}, options)
             : rt::adam_step(gradients, parameters, first, second, fb::adam{h[0], h[1], h[2], h[3], h[4]}, options);
}

void adam_step(nb::handle operands, bool is_decoupled, const hyperparameters& numbers, const nb::dict& options) {
  call made(options);
  const std::array tensors{made.tensor(operands[0]), made.tensor(operands[1]), made.tensor(operands[2]),
                           made.tensor(operands[3])};
  check(made.run([&](const fb::any_options& all) { return step_adam(tensors, is_decoupled, numbers, all); }));
}

/// A gradient, a parameter and two moments, and where they lie in the whole parameter.
struct part {
  std::array<fb::any_view, 4> tensors;
  std::optional<fb::within> box;
};

/// What a `Batch` of torch/_steps.py says of all its parameters.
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
  std::int64_t step;
  std::uint64_t stream;
  std::size_t end_of_parts;
};

/// What the library would find only after other parameters had moved.
void check_alike(const std::array<fb::any_view, 4>& tensors) {
  for (const fb::any_view& tensor : tensors) {
    if (tensor.type() == fb::dtype::unknown || tensor.type() == fb::dtype::fp64)
      throw nb::type_error("fewbits: parameters, gradients and moments are fp32, bf16 or f16");
    if (!(tensor.shape() == tensors[1].shape())) check(fb::errc::shape_mismatch);
  }
}

/// Adds what `Batch.exported` gives.
void add_batch(call& made, nb::handle batch, std::vector<update>& updates, std::vector<part>& parts) {
  const group_settings group{nb::cast<bool>(batch[0]),
                             nb::cast<hyperparameters>(batch[1]),
                             {nb::cast<double>(batch[2])},
                             nb::cast<std::uint64_t>(batch[3]),
                             generator_of(batch[4])};
  const auto column = [&](int k) { return nb::cast<nb::list>(batch[k]); };
  const nb::list given = column(5), counters = column(6), gradients = column(7), written = column(8);
  for (std::size_t i = 0, k = 0; i < given.size(); ++i) {
    const auto next = nb::cast<nb::tuple>(given[i]);
    for (const nb::handle box : nb::cast<nb::list>(next[2])) {
      const auto at = [&](std::size_t slot) { return made.trained_tensor(written[3 * k + slot]); };
      parts.push_back({{made.trained_tensor(gradients[k]), at(0), at(1), at(2)},
                       box.is_none() ? std::nullopt : std::optional(within_of(box))});
      check_alike(parts.back().tensors);
      ++k;
    }
    updates.push_back({group, made.trained_tensor(counters[i]), nb::cast<std::int64_t>(next[0]),
                       nb::cast<std::uint64_t>(next[1]), parts.size()});
  }
}

fb::status step_part(const update& next, const part& piece, fb::any_options options) {
  options.set(fb::step{next.step}).set(next.group.factor);
  const auto is_fp32 = [&](std::size_t k) { return piece.tensors[k].type() == fb::dtype::fp32; };
  if (!is_fp32(1) || !is_fp32(2) || !is_fp32(3)) {
    options.set(fb::stochastic{next.group.seed, next.stream}).set(next.group.engine);
    if (piece.box) options.set(*piece.box);
  }
  return step_adam(piece.tensors, next.group.is_decoupled, next.group.numbers, options);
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
      for (; done < next.end_of_parts; ++done) FEWBITS_TRY(step_part(next, parts[done], shared));
      const auto write = [&](auto count) {
        *count.data() = static_cast<std::remove_pointer_t<decltype(count.data())>>(next.step);
        return fb::status{};
      };
      FEWBITS_TRY((fb::visit<float, double>(next.counter, write)));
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

fb::deferred deferred_of(const fb::dims& shape, nb::handle kind, const std::array<double, 4>& n, std::uint64_t seed,
                         std::uint64_t stream) {
  const auto defer = [&](const auto& initializer) { return fb::defer(shape, initializer, seed, stream); };
  const fb::fan mode = n[1] == 0 ? fb::fan::in : fb::fan::out;
  switch (choice_of(kind, "an initializer",
                    {"constant", "uniform", "normal", "truncated_normal", "xavier_uniform", "xavier_normal",
                     "kaiming_uniform", "kaiming_normal"})) {
    case 0: return defer(fb::constant{n[0]});
    case 1: return defer(fb::uniform{n[0], n[1]});
    case 2: return defer(fb::normal{n[0], n[1]});
    case 3: return defer(fb::truncated_normal{n[0], n[1], n[2], n[3]});
    case 4: return defer(fb::xavier_uniform{n[0]});
    case 5: return defer(fb::xavier_normal{n[0]});
    case 6: return defer(fb::kaiming_uniform{n[0], mode});
    default: return defer(fb::kaiming_normal{n[0], mode});
  }
}

void materialize(nb::handle shape, nb::handle kind, const std::array<double, 4>& numbers, std::uint64_t seed,
                 std::uint64_t stream, nb::handle out, const nb::dict& options) {
  call made(options);
  const fb::deferred source = deferred_of(dims_of(shape), kind, numbers, seed, stream);
  const fb::any_view target = made.tensor(out);
  check(made.run([&](const fb::any_options& all) { return rt::materialize(source, target, all); }));
}

float nvfp4_tensor_scale(nb::handle in, const nb::dict& options) {
  call made(options);
  const fb::any_view values = made.tensor(in);
  float scale = 0;
  check(made.run([&](const fb::any_options& all) { return rt::nvfp4_tensor_scale(values, scale, all); }));
  return scale;
}

nb::tuple tuple_of(const fb::dims& numbers) {
  return nb::tuple(nb::cast(std::vector<std::int64_t>(numbers.begin(), numbers.end())));
}

/// The shard's offsets and shape, and the offsets, shape and local offsets of each of its boxes.
nb::tuple find_shard(nb::handle shape, nb::handle mesh, nb::handle placements, std::int64_t rank) {
  std::vector<fb::placement> list;
  for (const nb::handle item : placements) {
    const int how = choice_of(item[0], "a placement", {"replicate", "shard", "partial"});
    list.push_back(
        {static_cast<fb::placement::kind>(how), nb::cast<std::int64_t>(item[1]), nb::cast<std::int64_t>(item[2])});
  }
  fb::shard piece;
  check(fb::find_shard(dims_of(shape), dims_of(mesh), list, rank, piece));
  nb::list boxes;
  for (std::uint64_t i = 0; i < piece.box_count; ++i) {
    const fb::box part = fb::box_of(piece, i);
    boxes.append(nb::make_tuple(tuple_of(part.offsets), tuple_of(part.shape), tuple_of(part.local_offsets)));
  }
  return nb::make_tuple(tuple_of(piece.offsets), tuple_of(piece.shape), boxes);
}

/// The dtype's number, the bytes of its storage type, and the values in those.
template <class T>
nb::tuple describe_type() {
  int values = 1;
  if constexpr (sizeof(T) > 8) {
    values = T::elements;
  } else if constexpr (sizeof(T) == 1) {
    values = 8 / fb::limits<T>::bits;
  }
  return nb::make_tuple(static_cast<int>(fb::dtype_of<T>), sizeof(T), values);
}

void define_constants(nb::module_& module) {
  using namespace fewbits;
  nb::dict types;
#define ROW(label, type, extra) types[#label] = describe_type<type>();
  FEWBITS_DTYPES(ROW, ~)
#undef ROW
  module.attr("DTYPES") = types;
  nb::list sets;
  for (const isa set : {isa::scalar, isa::neon, isa::avx2, isa::avx512}) {
    if (supported(set)) sets.append(name(set));
  }
  module.attr("ISAS") = nb::tuple(sets);
  module.attr("NF4") = nb::tuple(nb::cast(std::vector<float>(std::begin(nf4.held.levels), std::end(nf4.held.levels))));
  module.attr("VERSION") =
      nb::str("{}.{}.{}").format(FEWBITS_VERSION_MAJOR, FEWBITS_VERSION_MINOR, FEWBITS_VERSION_PATCH);
}

int default_threads() {
#ifdef _OPENMP
  return omp_get_max_threads();
#else
  return 1;
#endif
}

void define_module(nb::module_& module) {
  define_constants(module);
  nb::class_<fb::error_report>(module, "ErrorReport", "What measuring an error finds.")
      .def(nb::init<>())
      .def_ro("max_error", &fb::error_report::max_error)
      .def_ro("rms_error", &fb::error_report::rms_error)
      .def_ro("snr_db", &fb::error_report::snr_db)
      .def_ro("clipped", &fb::error_report::clipped)
      .def_ro("count", &fb::error_report::count)
      .def_ro("signal_energy", &fb::error_report::signal_energy)
      .def_ro("noise_energy", &fb::error_report::noise_energy)
      .def("__repr__", [](const fb::error_report& r) {
        return nb::str("ErrorReport(max_error={:g}, rms_error={:g}, snr_db={:g}, clipped={}, count={})")
            .format(r.max_error, r.rms_error, r.snr_db, r.clipped, r.count);
      });
  DEFINE(convert, tensor, tensor);
  DEFINE(narrow, tensor, tensor);
  DEFINE(widen, tensor, tensor);
  DEFINE(repack, tensor, tensor, packing, packing);
  DEFINE(draws, tensor);
  DEFINE(quantize, tensor, tensor, scheme);
  DEFINE(dequantize, tensor, tensor, scheme);
  DEFINE(fake_quantize, code, tensor, tensor, scheme);
  DEFINE(requantize, tensor, tensor, scheme, scheme);
  DEFINE(choose_qparams, code, tensor, scheme);
  DEFINE(quantize_dynamic, tensor, tensor, scheme);
  DEFINE(measure_ranges, tensor, tensor, grouping);
  DEFINE(merge_ranges, tensor, tensor);
  DEFINE(measure_error, tensor, tensor, report);
  define<code, tensor, report, scheme>(module, "measure_quantization_error", FORWARD_TO(measure_error));
  DEFINE(add_scaled, tensor, tensor, number);
  DEFINE(encode, tensor, tensor);
  DEFINE(decode, tensor, tensor);
  DEFINE(swizzle_scales, tensor, tensor);
  DEFINE(unswizzle_scales, tensor, tensor);
  module.def("adam_step", adam_step);
  module.def("adam_steps", adam_steps);
  module.def("adam_numbers", adam_numbers);
  module.def("noise_of_step", noise_of_step);
  module.def("materialize", materialize);
  module.def("nvfp4_tensor_scale", nvfp4_tensor_scale);
  module.def("find_shard", find_shard);
  module.def("swizzled_size", fb::swizzled_size);
  module.def("stream_of", [](std::string_view name) { return fb::stream_of(name); });
  module.def("default_threads", default_threads);
  module.def("note_fork", [] { is_forked = true; });
}

}  // namespace
}  // namespace binding

NB_MODULE(_native, module) { binding::define_module(module); }
