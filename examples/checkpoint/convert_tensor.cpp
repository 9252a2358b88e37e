#include "convert_tensor.hpp"

#include <cstring>
#include <vector>

#include "codecs.hpp"

namespace checkpoint {
namespace {

class tensor_conversion {
 public:
  tensor_conversion(const std::string& name, const tensor& source, std::string_view data, const tensor& target,
                    const settings& chosen, std::uint64_t stream)
      : source_(source),
        target_(target),
        chosen_(chosen),
        stream_(stream),
        reader_(name, source, data, chosen.overflow()),
        to_(target),
        slab_count_(slab_length(source, to_.columns())) {
    for (const auto& [part, array] : target.parts) {
      if (part != role::tensor_scale) output_[part].resize(to_.bytes_in(array, slab_count_));
    }
  }

  outcome run(const sinks& out, portion share) {
    outcome result;
    if (const auto scale = target_.parts.find(role::tensor_scale); scale != target_.parts.end()) {
      result.time([&] { tensor_scale_ = nvfp4_scale_for(reader_.peak({})); });
      out.write(scale->second.offset, {reinterpret_cast<const char*>(&tensor_scale_), sizeof tensor_scale_});
    }
    const std::int64_t count = element_count(source_.shape);
    for_each_slab(count, slab_count_, share, [&](slab piece) {
      const void* original = nullptr;
      result.time([&] { original = encode(piece); });
      result.converted_elements += piece.count;
      if (original != nullptr) result.error += measure(piece, original);
      for (const auto& [part, bytes] : output_) {
        const entry& array = target_.parts.at(part);
        out.write(array.offset + to_.bytes_in(array, piece.first), {bytes.data(), to_.bytes_in(array, piece.count)});
      }
      out.advance(bytes_done(source_, piece));
    });
    return result;
  }

 private:
  void* output(role part) { return output_.count(part) != 0 ? output_[part].data() : nullptr; }

  template <class Data>
  quantized_rows<Data> output_rows(slab piece) {
    return {to_.rows_in(piece.count),  to_.columns(), target_.group_size, output(role::codes), output(role::scales),
            output(role::zero_points), tensor_scale_};
  }

  // Fills `output_`. Returns the values to measure it against, fp64 if the source is and else fp32; none for integers.
  const void* encode(slab piece) {
    const std::string& from = dtype_of(source_);
    const std::string& to = dtype_of(target_);
    const void* raw = reader_.stored(role::codes, piece);
    if (dtype_bits(from) == 64 && dtype_bits(to) == 32) {
      reader_.check(narrow_values(from, raw, output(role::codes), piece.count, chosen_.overflow()), piece);
      return from == "F64" ? raw : nullptr;
    }
    if (target_.quantized != nullptr) {
      const float* floats = reader_.floats(piece);
      reader_.check(quantize_rows(*target_.quantized, floats, output_rows<void>(piece)), piece);
      return from == "F64" ? raw : floats;
    }
    if (to == "F32") {
      std::memcpy(output(role::codes), reader_.floats(piece), static_cast<std::size_t>(piece.count) * sizeof(float));
      return nullptr;  // exact, like integers
    }
    rounding mode{chosen_.overflow(), {}};
    if (chosen_.stochastic) {
      mode.stochastic = {chosen_.seed, stream_, static_cast<std::uint64_t>(piece.first)};
    }
    const void* values = from == "F64" ? raw : reader_.floats(piece);
    reader_.check(round_values(from == "F64" ? "F64" : "F32", values, to, output(role::codes), piece.count, mode),
                  piece);
    return values;
  }

  deviation measure(slab piece, const void* original) {
    decoded_.resize(static_cast<std::size_t>(piece.count));
    const auto* decoded = static_cast<const float*>(output(role::codes));
    if (target_.quantized != nullptr) {
      reader_.check(dequantize_rows(*target_.quantized, output_rows<const void>(piece), decoded_.data()), piece);
      decoded = decoded_.data();
    } else if (dtype_of(target_) != "F32") {
      reader_.check(
          load_values(dtype_of(target_), output(role::codes), decoded_.data(), piece.count, chosen_.overflow()), piece);
      decoded = decoded_.data();
    }
    return dtype_of(source_) == "F64" ? measure_deviation(static_cast<const double*>(original), decoded, piece.count)
                                      : measure_deviation(static_cast<const float*>(original), decoded, piece.count);
  }

  const tensor& source_;
  const tensor& target_;
  const settings& chosen_;
  std::uint64_t stream_;
  slab_reader reader_;
  matrix to_;
  std::int64_t slab_count_;
  float tensor_scale_ = 1;
  std::map<role, std::vector<char>> output_;
  std::vector<float> decoded_;
};

void copy_tensor(const tensor& source, std::string_view data, const tensor& target, const sinks& out, portion share) {
  constexpr std::int64_t step = std::int64_t{1} << 22;  // so that progress shows
  for (const auto& part : source.parts) {
    for_each_slab(static_cast<std::int64_t>(part.second.bytes), step, share, [&](slab piece) {
      const auto done = static_cast<std::size_t>(piece.first);
      const std::string_view bytes = data.substr(part.second.offset + done, static_cast<std::size_t>(piece.count));
      out.write(target.parts.at(part.first).offset + done, bytes);
      out.advance(bytes.size());
    });
  }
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
                       const settings& chosen, std::uint64_t stream, const sinks& out, portion share) {
  outcome result;
  if (same_storage(source, target)) {
    copy_tensor(source, data, target, out, share);
  } else {
    result = tensor_conversion(name, source, data, target, chosen, stream).run(out, share);
  }
  result.bytes_in = stored_bytes(source);
  result.bytes_out = stored_bytes(target);
  return result;
}

}  // namespace checkpoint
