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

struct slab {
  std::int64_t first_row;
  std::int64_t rows;
};

class tensor_conversion {
 public:
  tensor_conversion(const std::string& name, const tensor& source, std::string_view data, const tensor& target,
                    const settings& chosen)
      : name_(name), source_(source), data_(data), target_(target), chosen_(chosen) {
    const std::int64_t count = element_count(source.shape);
    rows_ = source.quantized != nullptr || target.quantized != nullptr ? source.shape[0] : count;
    columns_ = count / rows_;
    slab_rows_ = std::clamp<std::int64_t>(slab_elements / columns_, 1, rows_);
    for (const auto& [part, array] : target.parts) {
      if (part != role::tensor_scale) output_[part].resize(row_bytes(array, slab_rows_));
    }
  }

  outcome run(const sinks& out) {
    outcome result{stored_bytes(source_), stored_bytes(target_), rows_ * columns_, 0, {}};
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
        out.write(array.offset + row_bytes(array, piece.first_row), {bytes.data(), row_bytes(array, piece.rows)});
      }
      out.advance(row_bytes(source_codes, piece.rows));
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
    for (std::int64_t row = 0; row < rows_; row += slab_rows_) work(slab{row, std::min(slab_rows_, rows_ - row)});
  }

  [[nodiscard]] std::int64_t count(slab piece) const { return piece.rows * columns_; }

  [[nodiscard]] std::size_t row_bytes(const entry& array, std::int64_t rows) const {
    return array.bytes / static_cast<std::size_t>(rows_) * static_cast<std::size_t>(rows);
  }

  [[nodiscard]] fb::overflow overflow() const {
    return chosen_.saturate ? fb::overflow::saturate : fb::overflow::error;
  }

  [[nodiscard]] const void* input(role part, slab piece) const {
    const auto found = source_.parts.find(part);
    if (found == source_.parts.end()) return nullptr;
    return data_.data() + found->second.offset + row_bytes(found->second, piece.first_row);
  }

  void* output(role part) { return output_.count(part) != 0 ? output_[part].data() : nullptr; }

  template <class Data>
  quantized_rows<Data> output_rows(slab piece) {
    return {piece.rows,           columns_,
            target_.group_size,   output(role::codes),
            output(role::scales), output(role::zero_points),
            tensor_scale_};
  }

  float* room(std::vector<float>& buffer) const {
    buffer.resize(static_cast<std::size_t>(slab_rows_ * columns_));
    return buffer.data();
  }

  void check(fb::status status, slab piece) const {
    if (status.ok()) return;
    const std::uint64_t element = static_cast<std::uint64_t>(piece.first_row * columns_) + status.index;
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
    if (source_.quantized != nullptr) {
      quantized_rows<const void> in{
          piece.rows, columns_, source_.group_size, codes, input(role::scales, piece), input(role::zero_points, piece),
          1};
      if (const void* scale = input(role::tensor_scale, {0, 0})) std::memcpy(&in.tensor_scale, scale, sizeof(float));
      check(dequantize_rows(*source_.quantized, in, floats), piece);
    } else if (dtype == "F64") {
      check(narrow_values(dtype, codes, floats, count(piece), overflow()), piece);
    } else {
      check(widen_values(dtype, codes, floats, count(piece)), piece);
    }
    return floats;
  }

  void choose_tensor_scale() {
    fb::range whole{0, 0};
    for_each_slab([&](slab piece) {
      const fb::view values(load_floats(piece), count(piece));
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
      check(narrow_values(from, raw, output(role::codes), count(piece), overflow()), piece);
      return from == "F64" ? raw : nullptr;
    }
    if (target_.quantized != nullptr) {
      const float* floats = load_floats(piece);
      check(quantize_rows(*target_.quantized, floats, output_rows<void>(piece)), piece);
      return from == "F64" ? raw : floats;
    }
    if (to == "F32") {
      std::memcpy(output(role::codes), load_floats(piece), static_cast<std::size_t>(count(piece)) * sizeof(float));
      return nullptr;  // exact, like integers
    }
    rounding mode{overflow(), {}};
    if (chosen_.stochastic) {
      mode.stochastic = {chosen_.seed, fb::stream_of(name_), static_cast<std::uint64_t>(piece.first_row * columns_)};
    }
    const void* values = from == "F64" ? raw : load_floats(piece);
    check(round_values(from == "F64" ? "F64" : "F32", values, to, output(role::codes), count(piece), mode), piece);
    return values;
  }

  deviation measure(slab piece, const void* original) {
    const auto* decoded = static_cast<const float*>(output(role::codes));
    if (target_.quantized != nullptr) {
      check(dequantize_rows(*target_.quantized, output_rows<const void>(piece), room(decoded_)), piece);
      decoded = decoded_.data();
    } else if (dtype_of(target_) != "F32") {
      check(widen_values(dtype_of(target_), output(role::codes), room(decoded_), count(piece)), piece);
      decoded = decoded_.data();
    }
    return dtype_of(source_) == "F64" ? measure_deviation(static_cast<const double*>(original), decoded, count(piece))
                                      : measure_deviation(static_cast<const float*>(original), decoded, count(piece));
  }

  const std::string& name_;
  const tensor& source_;
  std::string_view data_;
  const tensor& target_;
  const settings& chosen_;
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
  std::int64_t slab_rows_ = 0;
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
                       const settings& chosen, const sinks& out) {
  if (same_storage(source, target)) return copy_tensor(source, data, target, out);
  return tensor_conversion(name, source, data, target, chosen).run(out);
}

}  // namespace checkpoint
