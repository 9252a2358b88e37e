#include "convert_tensor.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <fewbits/fewbits.hpp>
#include <vector>

#include "codecs.hpp"
#include "error.hpp"

namespace checkpoint {
namespace {

namespace fb = fewbits;

// Counted in elements.
struct slab {
  std::int64_t first;
  std::int64_t count;
};

// A tensor as a matrix. Without scales, each element is a row.
class matrix {
 public:
  explicit matrix(const tensor& stored)
      : rows_(stored.rows != 0 ? stored.rows : element_count(stored.shape)),
        columns_(element_count(stored.shape) / rows_) {}

  [[nodiscard]] std::int64_t columns() const { return columns_; }
  [[nodiscard]] std::int64_t rows_in(std::int64_t elements) const { return elements / columns_; }

  [[nodiscard]] std::size_t bytes_in(const entry& array, std::int64_t elements) const {
    return array.bytes / static_cast<std::size_t>(rows_) * static_cast<std::size_t>(rows_in(elements));
  }

 private:
  std::int64_t rows_;
  std::int64_t columns_;
};

class tensor_conversion {
 public:
  tensor_conversion(const std::string& name, const tensor& source, std::string_view data, const tensor& target,
                    const settings& chosen, std::uint64_t stream)
      : name_(name),
        source_(source),
        data_(data),
        target_(target),
        chosen_(chosen),
        stream_(stream),
        from_(source),
        to_(target),
        count_(element_count(source.shape)) {
    // Each row length is a product of the last dimensions, so the longer is a multiple of the other.
    const std::int64_t unit = std::max(from_.columns(), to_.columns());
    slab_count_ = std::clamp(slab_elements / unit * unit, unit, count_);
    for (const auto& [part, array] : target.parts) {
      if (part != role::tensor_scale) output_[part].resize(to_.bytes_in(array, slab_count_));
    }
  }

  outcome run(const sinks& out) {
    outcome result{stored_bytes(source_), stored_bytes(target_), count_, 0, {}};
    if (const auto scale = target_.parts.find(role::tensor_scale); scale != target_.parts.end()) {
      timed(result.seconds, [&] { choose_tensor_scale(); });
      out.write(scale->second.offset, {reinterpret_cast<const char*>(&tensor_scale_), sizeof tensor_scale_});
    }
    const entry& source_codes = source_.parts.at(role::codes);
    for_each_slab([&](slab piece) {
      const void* original = nullptr;
      timed(result.seconds, [&] { original = encode(piece); });
      if (original != nullptr) result.error += measure(piece, original);
      for (const auto& [part, bytes] : output_) {
        const entry& array = target_.parts.at(part);
        out.write(array.offset + to_.bytes_in(array, piece.first), {bytes.data(), to_.bytes_in(array, piece.count)});
      }
      out.advance(from_.bytes_in(source_codes, piece.count));
    });
    out.advance(result.bytes_in - source_codes.bytes);
    return result;
  }

 private:
  template <class Work>
  static void timed(double& seconds, Work work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  template <class Work>
  void for_each_slab(Work work) const {
    for (std::int64_t first = 0; first < count_; first += slab_count_)
      work(slab{first, std::min(slab_count_, count_ - first)});
  }

  [[nodiscard]] fb::overflow overflow() const {
    return chosen_.saturate ? fb::overflow::saturate : fb::overflow::error;
  }

  [[nodiscard]] const void* input(role part, slab piece) const {
    const auto found = source_.parts.find(part);
    if (found == source_.parts.end()) return nullptr;
    return data_.data() + found->second.offset + from_.bytes_in(found->second, piece.first);
  }

  void* output(role part) { return output_.count(part) != 0 ? output_[part].data() : nullptr; }

  template <class Data>
  quantized_rows<Data> output_rows(slab piece) {
    return {to_.rows_in(piece.count),  to_.columns(), target_.group_size, output(role::codes), output(role::scales),
            output(role::zero_points), tensor_scale_};
  }

  float* room(std::vector<float>& buffer) const {
    buffer.resize(static_cast<std::size_t>(slab_count_));
    return buffer.data();
  }

  void check(fb::status status, slab piece) const {
    if (status.ok()) return;
    const std::uint64_t element = static_cast<std::uint64_t>(piece.first) + status.index;
    if (status.code == fb::errc::out_of_range) {
      fail("tensor '{}': element {} is too large for its new type (--keep leaves a tensor alone, --saturate clamps)",
           name_, element);
    }
    if (status.code == fb::errc::non_finite) {
      fail("tensor '{}': element {} is NaN or infinite (--keep leaves a tensor alone)", name_, element);
    }
    fail("tensor '{}': {}", name_, fb::message(status));
  }

  // The slab as fp32: the file's own bytes if it can be.
  const float* load_floats(slab piece) {
    const std::string& dtype = dtype_of(source_);
    const void* codes = input(role::codes, piece);
    if (dtype == "F32") return static_cast<const float*>(codes);
    float* floats = room(loaded_);
    if (source_.decode) {
      check(source_.decode(data_, from_.rows_in(piece.first), from_.rows_in(piece.count), floats), piece);
    } else if (source_.quantized != nullptr) {
      quantized_rows<const void> in{from_.rows_in(piece.count),
                                    from_.columns(),
                                    source_.group_size,
                                    codes,
                                    input(role::scales, piece),
                                    input(role::zero_points, piece),
                                    1};
      if (const void* scale = input(role::tensor_scale, {0, 0})) std::memcpy(&in.tensor_scale, scale, sizeof(float));
      check(dequantize_rows(*source_.quantized, in, floats), piece);
    } else {
      check(load_values(dtype, codes, floats, piece.count, overflow()), piece);
    }
    return floats;
  }

  void choose_tensor_scale() {
    fb::range whole{0, 0};
    for_each_slab([&](slab piece) {
      const fb::view values(load_floats(piece), piece.count);
      check(fb::measure_ranges(values, fb::view(&whole, 1), fb::by_tensor{}, fb::accumulate), piece);
    });
    const float ends[] = {whole.lo, whole.hi};
    check(fb::nvfp4_tensor_scale(fb::view(ends, 2), tensor_scale_), {0, 0});
  }

  // Fills `output_`. Returns the values to measure it against, fp64 if the source is and else fp32; none for integers.
  const void* encode(slab piece) {
    const std::string& from = dtype_of(source_);
    const std::string& to = dtype_of(target_);
    const void* raw = input(role::codes, piece);
    if (dtype_bits(from) == 64 && dtype_bits(to) == 32) {
      check(narrow_values(from, raw, output(role::codes), piece.count, overflow()), piece);
      return from == "F64" ? raw : nullptr;
    }
    if (target_.quantized != nullptr) {
      const float* floats = load_floats(piece);
      check(quantize_rows(*target_.quantized, floats, output_rows<void>(piece)), piece);
      return from == "F64" ? raw : floats;
    }
    if (to == "F32") {
      std::memcpy(output(role::codes), load_floats(piece), static_cast<std::size_t>(piece.count) * sizeof(float));
      return nullptr;  // exact, like integers
    }
    rounding mode{overflow(), {}};
    if (chosen_.stochastic) {
      mode.stochastic = {chosen_.seed, stream_, static_cast<std::uint64_t>(piece.first)};
    }
    const void* values = from == "F64" ? raw : load_floats(piece);
    check(round_values(from == "F64" ? "F64" : "F32", values, to, output(role::codes), piece.count, mode), piece);
    return values;
  }

  deviation measure(slab piece, const void* original) {
    const auto* decoded = static_cast<const float*>(output(role::codes));
    if (target_.quantized != nullptr) {
      check(dequantize_rows(*target_.quantized, output_rows<const void>(piece), room(decoded_)), piece);
      decoded = decoded_.data();
    } else if (dtype_of(target_) != "F32") {
      check(load_values(dtype_of(target_), output(role::codes), room(decoded_), piece.count, overflow()), piece);
      decoded = decoded_.data();
    }
    return dtype_of(source_) == "F64" ? measure_deviation(static_cast<const double*>(original), decoded, piece.count)
                                      : measure_deviation(static_cast<const float*>(original), decoded, piece.count);
  }

  const std::string& name_;
  const tensor& source_;
  std::string_view data_;
  const tensor& target_;
  const settings& chosen_;
  std::uint64_t stream_;
  matrix from_;
  matrix to_;
  std::int64_t count_;
  std::int64_t slab_count_ = 0;
  float tensor_scale_ = 1;
  std::map<role, std::vector<char>> output_;
  std::vector<float> loaded_;
  std::vector<float> decoded_;
};

outcome copy_tensor(const tensor& source, std::string_view data, const tensor& target, const sinks& out) {
  constexpr std::size_t step = std::size_t{1} << 22;  // so that progress shows
  for (const auto& [part, array] : source.parts) {
    for (std::size_t done = 0; done < array.bytes; done += step) {
      const std::string_view bytes = data.substr(array.offset + done, std::min(step, array.bytes - done));
      out.write(target.parts.at(part).offset + done, bytes);
      out.advance(bytes.size());
    }
  }
  return {stored_bytes(source), stored_bytes(target), 0, 0, {}};
}

}  // namespace

outcome& outcome::operator+=(const outcome& other) {
  bytes_in += other.bytes_in;
  bytes_out += other.bytes_out;
  converted_elements += other.converted_elements;
  seconds += other.seconds;
  error += other.error;
  return *this;
}

outcome convert_tensor(const std::string& name, const tensor& source, std::string_view data, const tensor& target,
                       const settings& chosen, std::uint64_t stream, const sinks& out) {
  if (same_storage(source, target)) return copy_tensor(source, data, target, out);
  return tensor_conversion(name, source, data, target, chosen, stream).run(out);
}

}  // namespace checkpoint
